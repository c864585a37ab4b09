//! Rewrites the common Chinese phrases, simplified and traditional, in the words that `phrase` reads.

const WEEK: [&str; 5] = ["星期", "礼拜", "禮拜", "週", "周"];
const DAYS: [(&str, &str); 7] = [
    ("一1", "mon"),
    ("二2", "tue"),
    ("三3", "wed"),
    ("四4", "thu"),
    ("五5", "fri"),
    ("六6", "sat"),
    ("日天7", "sun"),
];
const DIGITS: &str = "零一二三四五六七八九";

/// The first that matches is taken.
#[rustfmt::skip]
const WORDS: &[(&[&str], &str)] = &[
    (&["个半小时", "個半小時"], "h 30 m"),
    (&["半小时", "半小時", "半个小时", "半個小時"], "30 m"),
    (&["小时", "小時", "钟头", "鐘頭"], "h"),
    (&["点半", "點半"], "oclock 30"),
    (&["点一刻", "點一刻"], "oclock 15"),
    (&["点钟", "點鐘", "点", "點", "时", "時"], "oclock"),
    (&["分钟", "分鐘", "分"], "m"),
    (&["工作日", "平日"], "weekdays"),
    (&["周末"], "weekend"),
    (&["最后一天", "最後一天"], "last day"),
    (&["月底"], "month last day"),
    (&["每天", "每日", "天天"], "daily"),
    (&["每晚"], "daily night"),
    (&["每隔", "每逢", "每"], "every"),
    (&["今晚"], "tonight"),
    (&["明晚"], "tomorrow night"),
    (&["明早"], "tomorrow morning"),
    (&["今天", "今日"], "today"),
    (&["明天", "明日"], "tomorrow"),
    (&["后天", "後天"], "2 d"),
    (&["凌晨", "清晨", "早上", "早晨", "上午"], "morning"),
    (&["中午"], "midday"),
    (&["下午", "傍晚"], "afternoon"),
    (&["晚上", "夜里", "夜裡"], "night"),
    (&["号", "號", "日"], "th"),
    (&["天"], "d"),
    (&["周"], "week"),
    (&["月"], "month"),
    (&["年"], "year"),
    (&["和", "及"], "and"),
    (&["之后", "之後", "以后", "以後", "后", "後", "一次", "个", "個", "的", "整", "在"], ""),
];

pub(super) fn translate(text: &str) -> String {
    let text = WEEK.iter().fold(text.to_owned(), |text, week| text.replace(week, "周"));
    let text = text.replace(['两', '兩'], "二").replace("下个周", "下周").replace("下個周", "下周");
    let (mut rest, mut english) = (text.as_str(), String::new());
    while let Some(first) = rest.chars().next() {
        let word = || {
            WORDS.iter().find_map(|(spellings, word)| {
                spellings.iter().find_map(|spelling| Some(((*word).to_owned(), rest.strip_prefix(spelling)?)))
            })
        };
        match weekdays(rest).or_else(word).or_else(|| number(rest)) {
            Some((words, after)) => (english, rest) = (format!("{english} {words} "), after),
            None => {
                english.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
    }
    english
}

/// Such as `周一三五`, `周一到周五` or `下周二`.
fn weekdays(text: &str) -> Option<(String, &str)> {
    let (mut words, mut rest) = match text.strip_prefix("下周") {
        Some(rest) => (vec!["nextweek"], rest),
        None => (Vec::new(), text.strip_prefix('周')?),
    };
    let mut found = None;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let day = DAYS.iter().find(|(spellings, _)| spellings.contains(c));
        // In `周五六点`, the six is the hour.
        let is_hour =
            found.is_some() && (c.is_ascii_digit() || rest.starts_with(['点', '點', '时', '時', '十']));
        match (day, c) {
            (Some((_, day)), _) if !is_hour => {
                words.push(day);
                found = Some((words.join(" "), rest));
            }
            (_, '到' | '至' | '-' | '~') => words.push("to"),
            (_, ',' | '和' | '周') => {}
            _ => break,
        }
    }
    found
}

/// From 0 to 99.
fn number(text: &str) -> Option<(String, &str)> {
    let rest = text.trim_start_matches(|c| c == '十' || DIGITS.contains(c));
    let numeral =
        Some(&text[..text.len() - rest.len()]).filter(|numeral| (1..=9).contains(&numeral.len()))?;
    let value = |digits: &str| {
        digits
            .chars()
            .filter_map(|c| DIGITS.chars().position(|digit| digit == c))
            .fold(0, |sum, digit| sum * 10 + digit)
    };
    let number = match numeral.split_once('十') {
        Some((tens, ones)) => value(tens).max(1) * 10 + value(ones),
        None => value(numeral),
    };
    Some((number.to_string(), rest))
}
