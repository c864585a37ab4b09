//! macOS has no shortcuts for copy, paste or quit unless a menu holds them.

use muda::{Menu, PredefinedMenuItem as Item, Submenu};

/// It shows for as long as it is kept.
pub fn install(chinese: bool) -> muda::Result<Menu> {
    let zh = |label: &'static str| chinese.then_some(label);
    let app = Submenu::with_items("Talaria", true, &[&Item::hide(zh("隐藏")), &Item::quit(zh("退出"))])?;
    let edit = Submenu::with_items(
        zh("编辑").unwrap_or("Edit"),
        true,
        &[
            &Item::undo(zh("撤销")),
            &Item::redo(zh("重做")),
            &Item::separator(),
            &Item::cut(zh("剪切")),
            &Item::copy(zh("拷贝")),
            &Item::paste(zh("粘贴")),
            &Item::select_all(zh("全选")),
        ],
    )?;
    let menu = Menu::with_items(&[&app, &edit])?;
    menu.init_for_nsapp();
    Ok(menu)
}
