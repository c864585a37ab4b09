//! What people write for a time, and the times that follow from it.

use jiff::Timestamp;
use talaria_automation::schedule::{Schedule, stamp};
use talaria_testkit::mutations;

use crate::home::{chicago, has};

const FRIDAY: &str = "2027-01-08T10:00";

/// As on the owner's clock, without the year and the seconds.
fn times(text: &str, from: &str, count: usize) -> Vec<String> {
    let now = chicago(from);
    let times = Schedule::parse(text, &now).unwrap().times(now.time_zone()).unwrap();
    let all = std::iter::successors(times.first(now.timestamp().as_millisecond()), |at| times.after(*at));
    all.take(count)
        .map(|at| stamp(at, now.time_zone()))
        .map(|at| format!("{}{}", &at[5..16], &at[19..22]))
        .collect()
}

#[test]
fn k18_weekdays_are_numbered_from_sunday_as_0_or_7() {
    let days =
        |text| times(text, FRIDAY, 4).iter().map(|at| at[3..5].to_owned()).collect::<Vec<_>>().join(" ");
    assert_eq!(days("0 8 * * 1-5"), "11 12 13 14");
    assert_eq!(days("0 8 * * MON-FRI"), "11 12 13 14");
    assert_eq!(days("0 8 * * 0"), "10 17 24 31");
    assert_eq!(days("0 8 * * 7"), "10 17 24 31");
    assert_eq!(days("0 8 * * 5-7"), "09 10 15 16");
    assert_eq!(days("0 8 * * Saturday,sun"), "09 10 16 17");
}

#[test]
fn k19_a_clock_change_neither_drops_nor_doubles_a_time() {
    assert_eq!(times("15 7 * * *", "2027-03-13T07:15", 1), ["03-14T07:15-05"]);
    assert_eq!(times("30 2 * * *", "2027-03-13T12:00", 2), ["03-14T03:00-05", "03-15T02:30-05"]);
    assert_eq!(times("30 1 * * *", "2027-11-06T12:00", 2), ["11-07T01:30-05", "11-08T01:30-06"]);
    assert_eq!(times("30 1,13 * * *", "2027-11-06T14:00", 2), ["11-07T01:30-05", "11-07T13:30-06"]);
    assert_eq!(times("every 2h", "2027-03-14T01:00", 2), ["03-14T04:00-05", "03-14T06:00-05"]);
    assert_eq!(
        times("0 * * * *", "2027-11-07T00:30", 3),
        ["11-07T01:00-05", "11-07T01:00-06", "11-07T02:00-06"]
    );
    assert_eq!(times("tomorrow at 9", "2027-03-13T12:00", 2), ["03-14T09:00-05"]);
}

#[test]
fn phrases_mean_what_they_say() {
    let cases = "
        every 30m | Every 30 minutes | every half hour | 每半小时 | 每隔３０分鐘 = every 30m
        every 2h | every two hours | every 120 mins | 每两个小时 = every 2h
        hourly | every hour | 每小时一次 = every 1h
        every 1.5h | every 1h30m | 每一个半小时 = every 1h 30m
        every other day = every 2d
        every weekday at 9am | weekdays at 9:00 | at 9 a.m. every weekday | 工作日早上九点 | 每个工作日9点 = 0 9 * * 1-5
        every monday to friday at 9 | 每周一到周五上午9点 | 每星期一至五9：00 = 0 9 * * 1,2,3,4,5
        every day at 6:30pm | daily at 18:30 | every evening at 6.30 | 每天下午六点半 | 每晚6点30分 = 30 18 * * *
        every Mon, Wed and Fri at noon | 每周一三五中午12点 | 每週一、三、五 12:00 = 0 12 * * 1,3,5
        Sundays at 9pm | weekly on sunday at 21:00 | 每周日晚上九点 | 每禮拜天21點 = 0 21 * * 0
        每周五六点 = 0 6 * * 5
        every day at 9am and 5pm | 每天早上9点和下午5点 = 0 9,17 * * *
        every day at 3 and 5pm = 0 15,17 * * *
        every weekend at 10am | 每个周末十点 = 0 10 * * 6,0
        daily at midnight | every day at 12am | 每天晚上十二点 | 每天零点 = 0 0 * * *
        on the 1st of every month at 8am | monthly on the first at 8 | 每月1号早上8点 = 0 8 1 * *
        last day of every month at 17:00 | 每月最后一天下午五点 = 0 17 L * *
        first monday of every month at 9am = 0 9 * * 1#1
        last friday of the month at 4pm = 0 16 * * 5#L
        every year on March 5 at 9am | every 5 mar at 9 | 每年3月5日9点 = 0 9 5 3 *
        30m | in half an hour | 30 minutes from now | 半小时后 | 三十分钟以后 = once at 2027-01-08T10:30:00-06:00
        tomorrow at 9am | 9am | 明天早上9点 | 明早九点 | 2027-01-09T09:00 | 2027-01-09 09:00 | 2027-01-09T15:00:00Z = once at 2027-01-09T09:00:00-06:00
        tonight at 8 | today at 8pm | friday at 8pm | 今晚八点 = once at 2027-01-08T20:00:00-06:00
        tonight at 12 = once at 2027-01-09T00:00:00-06:00
        in 2 days at 7am | 后天7点 = once at 2027-01-10T07:00:00-06:00
        next friday at 8pm | 下周五晚上8点 | jan 15th at 8pm = once at 2027-01-15T20:00:00-06:00
        0 9 * * 1 30 = 0 9 * * 1 30
        @daily = @daily";
    let mut wrong = Vec::new();
    for (texts, meaning) in cases.lines().filter_map(|line| line.split_once(" = ")) {
        let read = |text| Schedule::parse(text, &chicago(FRIDAY)).map(|schedule| schedule.exact());
        wrong.extend(
            texts
                .split('|')
                .map(|text| (text, read(text)))
                .filter(|(_, read)| read.as_deref() != Ok(meaning)),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(times("last friday of the month at 4pm", FRIDAY, 2), ["01-29T16:00-06", "02-26T16:00-06"]);
}

#[test]
fn what_is_not_clear_is_refused_with_the_cause() {
    for (text, words) in [
        ("", "names no time"),
        ("every weekdy at 9am", "at `weekdy`"),
        ("every monday", "names no time of day"),
        ("every day at 9am except fridays", "at `except`"),
        ("every 2 hours on weekdays", "needs a time of day"),
        ("every 2 days at 9am", "cron expression"),
        ("daily at 9am and 5:30pm", "cron expression"),
        ("every day at 25:00", "no time of day"),
        ("30", "has no unit"),
        ("mon-fri 9am", "several days"),
        ("monday and thursday at 9", "several days"),
        ("2030-01-01", "needs a time of day"),
        ("every 0m", "names no time"),
        ("every 30s", "has no unit"),
        ("every 0.5m", "whole minutes"),
        ("99999999999999d", "hundred years"),
        ("today at 9am", "is in the past"),
        ("2020-01-01T09:00", "is in the past"),
        ("0 9 30 2 *", "never comes round"),
        ("0 9 * *", "five fields"),
        ("* * * * * *", "five fields"),
        ("61 9 * * *", "cannot be used"),
    ] {
        has(Schedule::parse(text, &chicago(FRIDAY)).expect_err(text), &[words]);
    }
}

#[test]
fn any_jumble_of_words_is_refused_or_gives_times_that_move_on() {
    let words = "every|day|at|9|12|0|255|pm|am|:|30|monday|to|sun|last|th|month|year|next|in|2h|.|*|/|-|,|night|may|\
                 tomorrow|周|一|十|点|半|每|天|月|下|后|😀|9:99|@|#|L";
    let (words, mut random, mut read): (Vec<_>, _, _) =
        (words.split('|').collect(), fastrand::Rng::with_seed(6), 0);
    let now = chicago(FRIDAY);
    for _ in 0..20_000 {
        let text: Vec<&str> = (0..random.usize(1..7)).map(|_| words[random.usize(..words.len())]).collect();
        let text = text.join(if random.bool() { " " } else { "" });
        let Ok(schedule) = Schedule::parse(&text, &now) else { continue };
        let times = schedule.times(now.time_zone()).unwrap();
        let first = times.first(now.timestamp().as_millisecond()).unwrap();
        assert!(Timestamp::from_millisecond(first).unwrap() >= now.timestamp(), "{text}");
        assert!(times.after(first).is_none_or(|next| next >= first + 60_000), "{text}");
        read += 1;
    }
    assert!(read > 100, "{read}");
}

#[test]
fn fuzzed_schedules_are_refused_or_give_times_that_move_on() {
    let samples = [
        "every 1.5h",
        "in 2 days at 6:30 p.m.",
        "every mon-fri at 9am and 18:00",
        "2nd tuesday of the month at noon",
        "next march 3rd at 12 o'clock",
        "每周一到周五下午三点半",
        "下周三晚上十二点",
        "*/15 9-17 1,L * 5#2",
        "0 9 15W jan-mar * 30",
        "@daily",
        "2030-01-01T09:00+08:00",
    ];
    let now = chicago(FRIDAY);
    for text in mutations(&samples) {
        let Ok(schedule) = Schedule::parse(&text, &now) else { continue };
        let stored: Schedule = serde_json::from_value(serde_json::json!(schedule)).unwrap();
        let times = stored.times(now.time_zone()).unwrap();
        let first = times.first(now.timestamp().as_millisecond()).unwrap();
        assert!(stored == schedule && times.after(first).is_none_or(|next| next > first));
    }
}
