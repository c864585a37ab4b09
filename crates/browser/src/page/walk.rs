//! Reads a page's accessibility trees into the lines of an outline.

use std::collections::HashMap;

use serde_json::Value;
use talaria_protocol::text;

use super::outline::{FIELDS, Handle, Line, Outline, Row};
use super::scan::{Document, Look, Scan};
use crate::{items, origin_of, text_of};

const CONTROLS: &[&str] = &[
    "button",
    "link",
    "checkbox",
    "radio",
    "switch",
    "combobox",
    "option",
    "tab",
    "treeitem",
    "menuitem",
    "menuitemcheckbox",
    "menuitemradio",
];
const GROUPS: &[&str] = &[
    "dialog",
    "alertdialog",
    "alert",
    "navigation",
    "table",
    "grid",
    "menu",
    "tablist",
    "listbox",
    "tree",
    "radiogroup",
];
/// They tell one "Delete" from the next.
const ROWS: &[&str] = &["row", "LayoutTableRow", "listitem", "article"];
const CELLS: &[&str] = &["cell", "gridcell", "columnheader", "rowheader"];
const STATES: &[&str] =
    &["checked", "pressed", "selected", "expanded", "disabled", "readonly", "required", "invalid"];
const MAX_DEPTH: usize = 400;
const MAX_OPTIONS: usize = 25;
const MAX_NAME_CHARS: usize = 200;

pub(super) fn walk(scan: &Scan) -> Outline {
    let mut walk = Walk { scan, outline: Outline::default(), is_open: false, focused: 0 };
    if let Some(main) = scan.documents.first() {
        walk.outline.title = main.nodes.first().map(name_of).unwrap_or_default();
        walk.outline.focus.clone_from(&main.frame.url);
        walk.document(main, 0, 0);
    }
    walk.outline
}

struct Walk<'a> {
    scan: &'a Scan,
    outline: Outline,
    /// Whether more text joins the last line.
    is_open: bool,
    /// How many nodes with the focus have been passed.
    focused: usize,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    document: &'a Document,
    nodes: &'a HashMap<&'a str, &'a Value>,
    nesting: usize,
    depth: usize,
    /// Whether the text here has been said, as the name of what it is in.
    is_said: bool,
    in_control: bool,
}

impl Walk<'_> {
    fn document(&mut self, document: &Document, nesting: usize, depth: usize) {
        let nodes = &document.nodes.iter().map(|node| (text_of(&node["nodeId"]), node)).collect();
        if let Some(root) = document.nodes.first() {
            self.children(root, Place { document, nodes, nesting, depth, is_said: false, in_control: false });
        }
    }

    fn children(&mut self, node: &Value, place: Place<'_>) {
        for child in place.children(node) {
            self.node(child, Place { nesting: place.nesting + 1, ..place });
        }
    }

    fn node(&mut self, node: &Value, place: Place<'_>) {
        let (role, look, first) =
            (role_of(node, place.look(node)), place.look(node), self.outline.lines.len());
        let (is_block, has_pointer) = look.map_or((false, false), |look| (look.is_block, look.has_pointer));
        let is_clickable = has_pointer && !place.in_control;
        let inner = node["backendDOMNodeId"].as_i64().and_then(|id| place.document.inner.get(&id));
        let focused_before = self.focused;
        if *property(node, "focused") == true && inner.is_none() {
            self.focused += 1;
            self.outline.focus.clone_from(&place.document.frame.url);
        }
        self.is_open &= !is_block;
        match (role, inner.and_then(|inner| self.scan.documents.get(*inner))) {
            _ if place.nesting > MAX_DEPTH => {}
            ("", _) => self.children(node, place),
            (_, Some(document)) => {
                let origin = origin_of(&document.frame.url).unwrap_or_default();
                self.push(node, place, "frame", name_of(node)).state = format!(" {origin}");
                self.document(document, place.nesting, place.depth + 1);
                self.drop_if_empty(first);
            }
            ("InlineTextBox" | "ListMarker", _) => {}
            ("LineBreak", _) => self.is_open = false,
            ("StaticText" | "image", _) if is_clickable && !name_of(node).is_empty() => {
                self.control(node, place, "clickable", name_of(node));
            }
            ("StaticText", _) if !place.is_said => self.say(node, place, text_of(&node["name"]["value"])),
            ("image", _) if !place.is_said && !name_of(node).is_empty() => {
                self.push(node, place, role, name_of(node));
            }
            ("heading", _) if !place.is_said && !is_clickable => {
                self.push(node, place, role, name_of(node));
                self.children(node, Place { is_said: true, ..place });
            }
            // A label is clicked for its control's sake, which has a reference of its own.
            ("LabelText", _) => self.children(node, Place { in_control: true, ..place }),
            _ if FIELDS.contains(&role) => {
                self.control(node, place, role, name_of(node));
                let value = text_of(&node["value"]["value"]);
                if value.chars().count() > MAX_NAME_CHARS {
                    self.push(node, Place { depth: place.depth + 1, ..place }, "", value.to_owned())
                        .continues = true;
                }
            }
            _ if CONTROLS.contains(&role) => {
                self.control(node, place, role, name_of(node));
                self.children(
                    node,
                    Place { depth: place.depth + 1, is_said: true, in_control: true, ..place },
                );
            }
            _ if GROUPS.contains(&role) => {
                self.push(node, place, role, name_of(node));
                self.children(node, Place { depth: place.depth + 1, ..place });
                self.outline.lines[first].is_urgent = role == "alertdialog"
                    || (role == "dialog"
                        && (*property(node, "modal") == true || self.focused > focused_before));
                self.drop_if_empty(first);
            }
            _ => {
                self.children(node, place);
                if CELLS.contains(&role) && self.is_open {
                    self.say(node, place, " | ");
                }
                // An icon, of which only its class tells anything.
                if is_clickable && self.outline.lines.len() == first && role != "StaticText" {
                    let class = look.map(|look| text::preview(&look.class, 40)).unwrap_or_default();
                    let name = Some(name_of(node)).filter(|name| !name.is_empty()).unwrap_or(class);
                    self.control(node, place, "clickable", name);
                }
            }
        }
        self.is_open &= !is_block;
        if ROWS.contains(&role) {
            let lines = &mut self.outline.lines[first..];
            let row = Row::of(lines);
            for handle in lines.iter_mut().filter_map(|line| line.handle.as_mut()) {
                handle.row.get_or_insert(row);
            }
        }
    }

    fn push(&mut self, node: &Value, place: Place<'_>, role: &str, name: String) -> &mut Line {
        let bottom =
            place.look(node).filter(|_| place.document.frame.owners.is_empty()).map(|look| look.bottom);
        self.is_open = false;
        self.outline.lines.push_mut(Line {
            depth: place.depth,
            role: role.to_owned(),
            name,
            bottom,
            ..Line::default()
        })
    }

    fn say(&mut self, node: &Value, place: Place<'_>, words: &str) {
        match self.outline.lines.last_mut() {
            Some(line) if self.is_open => line.name += words,
            _ if words.trim().is_empty() => {}
            _ => {
                self.push(node, place, "", words.to_owned());
                self.is_open = true;
            }
        }
    }

    fn control(&mut self, node: &Value, place: Place<'_>, role: &str, name: String) {
        let frame = place.document.frame.clone();
        let href = if role == "link" { text_of(property(node, "url")) } else { "" }.to_owned();
        let line = self.push(node, place, role, name);
        line.state = state_of(node, place, role);
        line.handle =
            node["backendDOMNodeId"].as_i64().map(|node| Handle { frame, node, href, row: None, number: 0 });
    }

    fn drop_if_empty(&mut self, first: usize) {
        if self.outline.lines.len() == first + 1 {
            self.outline.lines.pop();
        }
        self.is_open = false;
    }
}

impl<'a> Place<'a> {
    fn look(self, node: &Value) -> Option<&'a Look> {
        self.document.looks.get(&node["backendDOMNodeId"].as_i64()?)
    }

    fn children(self, node: &Value) -> Vec<&'a Value> {
        items(&node["childIds"]).iter().filter_map(|id| self.nodes.get(text_of(id)).copied()).collect()
    }
}

/// Empty for a node that only holds others.
fn role_of<'a>(node: &'a Value, look: Option<&Look>) -> &'a str {
    let is_editor = property(node, "editable").is_string() && *property(node, "focusable") == true;
    match text_of(&node["role"]["value"]) {
        _ if node["ignored"] == true => "",
        _ if look.is_some_and(|look| look.is_file_input) => "file",
        "combobox" if look.is_some_and(|look| look.is_select) => "select",
        "Date" => "date",
        "DateTime" => "datetime",
        "InputTime" => "time",
        "ColorWell" => "color",
        // The `<time>` element, which is only text.
        "time" => "generic",
        "DisclosureTriangle" | "DisclosureTriangleGrouped" => "button",
        role if is_editor && !FIELDS.contains(&role) && !CONTROLS.contains(&role) => "textbox",
        role => role,
    }
}

fn state_of(node: &Value, place: Place<'_>, role: &str) -> String {
    let mut state = String::new();
    for name in STATES {
        match property(node, name) {
            value if *value == true || *value == "true" => state += &format!(" [{name}]"),
            value if *value == "mixed" => state += &format!(" [{name}=mixed]"),
            _ => {}
        }
    }
    match &node["value"]["value"] {
        Value::String(value) if !value.is_empty() => {
            // Not escaped, or the mask would miss a secret that has a quote in it.
            state += &format!(" value=\"{}\"", text::preview(value, MAX_NAME_CHARS));
        }
        Value::Number(value) => state += &format!(" value={value}"),
        _ => {}
    }
    if role == "select" {
        let (mut options, mut rest) = (Vec::new(), vec![node]);
        while let Some(node) = rest.pop() {
            match text_of(&node["role"]["value"]) {
                "option" | "MenuListOption" => options.push(text::preview(&name_of(node), 40)),
                _ => rest.extend(place.children(node).into_iter().rev()),
            }
        }
        let more = options.drain(options.len().min(MAX_OPTIONS)..).len();
        options.extend((more > 0).then(|| format!("and {more} more")));
        state += &format!(" options: {}", options.join(" | "));
    }
    state
}

fn property<'a>(node: &'a Value, name: &str) -> &'a Value {
    let found = items(&node["properties"]).iter().find(|property| property["name"] == name);
    found.map_or(&Value::Null, |property| &property["value"]["value"])
}

fn name_of(node: &Value) -> String {
    text::preview(text_of(&node["name"]["value"]), MAX_NAME_CHARS)
}
