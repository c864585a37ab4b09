//! Gives tables the one shape that Markdown has: a grid with no merged cells.

use dom_query::{Document, NodeRef};

const MAX_COLUMNS: usize = 200;
/// A cell with more text than this holds a part of the page, not a value.
const MAX_CELL_BYTES: usize = 2000;

/// Fills out tables of data, and turns those that only lay out the page into plain blocks.
pub(super) fn square(page: &Document) {
    // Outer tables come first, while those inside them are still tables.
    for table in page.select("table").nodes() {
        let parts = table.element_children();
        let rows: Vec<_> =
            parts.iter().flat_map(NodeRef::element_children).filter(|row| row.has_name("tr")).collect();
        let cells = || rows.iter().flat_map(NodeRef::element_children);
        let has_headings = cells().any(|cell| cell.has_name("th"));
        let is_layout = rows.iter().all(|row| row.element_children().len() < 2)
            || table.descendants_it().any(|node| node.has_name("table"))
            || (!has_headings
                && (rows.len() < 2
                    || table.descendants_it().any(|node| node.has_name("pre"))
                    || cells().any(|cell| cell.text().trim().len() > MAX_CELL_BYTES)));
        for caption in parts.iter().filter(|part| part.has_name("caption")) {
            caption.rename("p");
            table.insert_before(caption);
        }
        if is_layout || !fill(page, &rows) {
            cells().chain([*table]).for_each(|node| node.rename("div"));
            rows.iter().for_each(|row| row.rename("div"));
        }
    }
}

/// Adds an empty cell for each place that a merged cell covers or a short row lacks, unless there are too many columns.
fn fill(page: &Document, rows: &[NodeRef<'_>]) -> bool {
    let span = |cell: &NodeRef<'_>, name| {
        cell.attr(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1).clamp(1, u16::MAX.into())
    };
    let blank = |row: &NodeRef<'_>| {
        let is_heading = !row.children_it(false).any(|cell| cell.has_name("td"));
        page.tree.new_element(if is_heading { "th" } else { "td" })
    };
    // For each column, the first row that no cell above covers.
    let mut free_from: Vec<usize> = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        let mut column = 0;
        for cell in row.element_children() {
            while free_from.get(column).is_some_and(|free| *free > number) {
                cell.insert_before(&blank(row));
                column += 1;
            }
            let end = column + span(&cell, "colspan");
            if end > MAX_COLUMNS {
                return false;
            }
            (column + 1..end).for_each(|_| cell.insert_after(&blank(row)));
            free_from.resize(free_from.len().max(end), 0);
            free_from[column..end].fill(number + span(&cell, "rowspan"));
            column = end;
        }
    }
    for row in rows {
        (row.element_children().len()..free_from.len()).for_each(|_| row.append_child(&blank(row)));
    }
    true
}
