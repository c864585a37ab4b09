//! Fetches a tab's accessibility trees and layout, frame by frame, whichever process each is in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use crate::cdp::{Fault, Result};
use crate::context::Context;
use crate::state::Tab;
use crate::{items, origin_of, text_of};

const MAX_FRAMES: usize = 30;
/// One frame that hangs must not hide the page.
const FRAME_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Frame {
    pub id: String,
    pub session: String,
    /// That of the frame around it, if it has none on the web.
    pub url: String,
    /// The sessions and nodes whose corners add up to this frame's place in the tab.
    pub owners: Vec<(String, i64)>,
}

pub(crate) struct Document {
    pub frame: Arc<Frame>,
    pub nodes: Vec<Value>,
    pub looks: Arc<HashMap<i64, Look>>,
    /// The places of its frames' documents in the scan, by the node that holds each.
    pub inner: HashMap<i64, usize>,
}

/// What the accessibility tree does not say of a node.
#[derive(Default)]
pub(crate) struct Look {
    pub has_pointer: bool,
    pub is_block: bool,
    /// From the top of its document.
    pub bottom: f64,
    pub is_file_input: bool,
    pub is_select: bool,
    pub class: String,
}

pub(crate) struct Scan {
    pub tab: u32,
    /// Changes when the tab loads another document.
    pub loader: String,
    /// The main frame's is first.
    pub documents: Vec<Document>,
    pub scrolled: f64,
    pub height: f64,
}

/// A frame as its process lists it.
struct Listed {
    session: String,
    about: Value,
    looks: Arc<HashMap<i64, Look>>,
}

impl Document {
    /// Whether a list or a file field may have been drawn after the layout was read, which alone tells them
    /// from other controls.
    fn is_torn(&self) -> bool {
        let shown = self.nodes.iter().filter(|node| node["ignored"] != true);
        shown
            .filter(|node| matches!(text_of(&node["role"]["value"]), "combobox" | "button"))
            .any(|node| node["backendDOMNodeId"].as_i64().is_some_and(|id| !self.looks.contains_key(&id)))
    }
}

impl Context {
    /// Tries again if the page is replaced or redrawn meanwhile.
    pub async fn scan(&self, tab: &Tab) -> Result<Scan> {
        for _ in 0..3 {
            match self.scan_once(tab).await {
                Err(Fault::Refused(_)) => tokio::time::sleep(Duration::from_millis(200)).await,
                Ok(scan) if scan.documents.iter().any(Document::is_torn) => break,
                scanned => return scanned,
            }
        }
        self.scan_once(tab).await
    }

    async fn scan_once(&self, tab: &Tab) -> Result<Scan> {
        let others: Vec<String> = self.read(|state| {
            let own = state
                .targets
                .iter()
                .filter(|(session, target)| target.tab == tab.number && **session != tab.session);
            own.map(|(session, _)| session.clone()).take(MAX_FRAMES).collect()
        });
        let others = others.into_iter().map(|session| async move { patiently(self.list(&session)).await });
        let (main, others) = join(self.list(&tab.session), join_all(others)).await;
        let (mut listed, [scrolled, height]) = main?;
        listed.extend(others.into_iter().flatten().flat_map(|(frames, _)| frames));

        let top = listed.first().ok_or_else(|| Fault::Refused("the tab has no frame".to_owned()))?;
        let loader = text_of(&top.about["loaderId"]).to_owned();
        let url = top.about.get("unreachableUrl").unwrap_or(&top.about["url"]);
        let mut documents = vec![self.document(top, text_of(url), Vec::new()).await?];
        let mut next = 0;
        while let Some(parent) = documents.get(next).map(|document| document.frame.clone()) {
            // A box is measured from the outermost frame of its own process.
            let root = documents.iter().find(|document| document.frame.session == parent.session);
            let around = root.map(|root| root.frame.owners.clone()).unwrap_or_default();
            let mut reading = Vec::new();
            for child in listed.iter().filter(|child| child.about["parentId"] == parent.id.as_str()) {
                if documents.len() + reading.len() < MAX_FRAMES {
                    reading.push(patiently(self.inner_document(child, &parent, &around)));
                }
            }
            for (owner, document) in join_all(reading).await.into_iter().flatten() {
                let place = documents.len();
                documents[next].inner.insert(owner, place);
                documents.push(document);
            }
            next += 1;
        }
        Ok(Scan { tab: tab.number, loader, documents, scrolled, height })
    }

    /// The frames of one process, outermost first, with how far that one is scrolled and how high it is.
    async fn list(&self, session: &str) -> Result<(Vec<Listed>, [f64; 2])> {
        let styles = json!({ "computedStyles": ["cursor", "display"] });
        let (tree, layout) = join(
            self.call(session, "Page.getFrameTree", json!({})),
            self.call(session, "DOMSnapshot.captureSnapshot", styles),
        )
        .await;
        let (tree, layout) = (tree?, layout?);
        let (looks, mut frames, mut rest) = (Arc::new(looks(&layout)), Vec::new(), vec![&tree["frameTree"]]);
        while let Some(branch) = rest.pop() {
            frames.push(Listed {
                session: session.to_owned(),
                about: branch["frame"].clone(),
                looks: looks.clone(),
            });
            rest.extend(items(&branch["childFrames"]).iter().rev());
        }
        let measure = |name: &str| layout["documents"][0][name].as_f64().unwrap_or_default();
        Ok((frames, [measure("scrollOffsetY"), measure("contentHeight")]))
    }

    async fn inner_document(
        &self,
        child: &Listed,
        parent: &Frame,
        around: &[(String, i64)],
    ) -> Result<(i64, Document)> {
        let owner =
            self.call(&parent.session, "DOM.getFrameOwner", json!({ "frameId": child.about["id"] })).await?;
        let owner = owner["backendNodeId"].as_i64().unwrap_or_default();
        let url =
            Some(text_of(&child.about["url"])).filter(|url| origin_of(url).is_some()).unwrap_or(&parent.url);
        let owners = [&[(parent.session.clone(), owner)], around].concat();
        Ok((owner, self.document(child, url, owners).await?))
    }

    async fn document(&self, listed: &Listed, url: &str, owners: Vec<(String, i64)>) -> Result<Document> {
        let (id, session) = (text_of(&listed.about["id"]).to_owned(), listed.session.clone());
        let mut tree = self.call(&session, "Accessibility.getFullAXTree", json!({ "frameId": id })).await?;
        let nodes = tree["nodes"].as_array_mut().map(std::mem::take).unwrap_or_default();
        // A blob's address names no host, though its origin does.
        let url = origin_of(url).filter(|_| url.starts_with("blob:")).unwrap_or_else(|| url.to_owned());
        let frame = Arc::new(Frame { id, session, url, owners });
        Ok(Document { frame, nodes, looks: listed.looks.clone(), inner: HashMap::new() })
    }
}

async fn patiently<T>(reading: impl Future<Output = Result<T>>) -> Option<T> {
    tokio::time::timeout(FRAME_PATIENCE, reading).await.ok()?.ok()
}

/// Reads a `DOMSnapshot`, whose nodes are parallel lists of indexes into its strings.
fn looks(snapshot: &Value) -> HashMap<i64, Look> {
    let index = |value: &Value| value.as_u64().unwrap_or(u64::MAX) as usize;
    let string = |value: &Value| text_of(&snapshot["strings"][index(value)]);
    let mut looks = HashMap::new();
    for document in items(&snapshot["documents"]) {
        let (nodes, layout) = (&document["nodes"], &document["layout"]);
        for (place, node) in items(&layout["nodeIndex"]).iter().map(index).enumerate() {
            let attribute = |name: &str| {
                let mut pairs = items(&nodes["attributes"][node]).chunks_exact(2);
                pairs.find(|pair| string(&pair[0]) == name).map_or("", |pair| string(&pair[1]))
            };
            let (styles, tag) = (&layout["styles"][place], string(&nodes["nodeName"][node]));
            let (has_pointer, display) = (string(&styles[0]) == "pointer", string(&styles[1]));
            let edge = |side: usize| layout["bounds"][place][side].as_f64().unwrap_or_default();
            let look = Look {
                has_pointer,
                is_block: tag != "#text" && !display.starts_with("inline") && display != "table-cell",
                bottom: edge(1) + edge(3),
                is_file_input: tag == "INPUT" && attribute("type").eq_ignore_ascii_case("file"),
                is_select: tag == "SELECT",
                class: if has_pointer { attribute("class").to_owned() } else { String::new() },
            };
            looks.extend(nodes["backendNodeId"][node].as_i64().map(|id| (id, look)));
        }
    }
    looks
}
