//! Whisper on the built-in engine.

use talaria_local::whisper::has_voice;
use talaria_testkit::chat::Said;

use super::{listening_bot, opus, opus_of, spoken, told, voice_message};
use crate::gateway::{Bot, OWNER};
use crate::world::has;

fn hiss(seconds: usize) -> impl Iterator<Item = i16> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..seconds * 16_000).map(move |_| random.i16(-2000..2000))
}

#[test]
fn a_spoken_sentence_is_transcribed_and_answered() {
    let bot = listening_bot("", "");
    let _daemon = bot.start();
    bot.telegram.post(voice_message("What is the weather like today?"));
    has(bot.telegram.wait_for("re: ").text.to_lowercase(), &["what is the weather like today"]);
    has(bot.telegram.texts()[0].to_lowercase(), &["🎙 what is the weather"]);
    has(told(&bot), &["voice message", "voice.ogg"]);
}

#[test]
fn a_language_is_detected_or_given() {
    for (local, voice, words, heard) in [
        ("", "es", "Buenos días, muchas gracias por tu ayuda.", "muchas gracias"),
        ("language: zh-CN", "cmn-latn-pinyin", "你好，我是中国人，我们今天一起去北京。", "你好"),
    ] {
        let bot = listening_bot(local, "echo_transcripts: false");
        let _daemon = bot.start();
        bot.telegram.post(Said::new(OWNER, "").with_voice(opus(&spoken(voice, words))));
        has(bot.telegram.wait_for("re: ").text, &[heard]);
        assert_eq!(bot.count("🎙"), 0);
    }
}

#[test]
fn a_recording_of_several_windows_is_heard_to_its_end() {
    let sound = |text| talaria_media::speech::decode(spoken("en-us", text), 16_000).unwrap().samples;
    let pause = |seconds: usize| vec![0.0; seconds * 16_000];
    // The second sentence lies across the thirtieth second.
    let all = [
        sound("Good morning, my friend."),
        pause(27),
        sound("What is the weather like today?"),
        pause(40),
        sound("Thank you very much for your help."),
    ];
    let bot = listening_bot("", "");
    let _daemon = bot.start();
    let samples = all.iter().flatten().map(|sample| (sample * 30_000.0) as i16);
    bot.telegram.post(Said::new(OWNER, "").with_voice(opus_of(samples)));
    let answer = bot.telegram.wait_for("re: ").text.to_lowercase();
    has(&answer, &["good morning", "what is the weather like today", "thank you very much"]);
    assert!(answer.split(' ').count() < 22, "{answer}");
}

#[test]
fn silence_and_hiss_have_no_words() {
    let bot = listening_bot("", "");
    let _daemon = bot.start();
    for (sound, caption) in [(opus_of(std::iter::repeat_n(0, 48_000)), "quiet"), (opus_of(hiss(3)), "loud")] {
        bot.telegram.post(Said::new(OWNER, caption).with_voice(sound));
        bot.telegram.wait_for(&format!("re: {caption}"));
        has(bot.request_for(caption).texts("user").last().unwrap(), &["No speech was heard"]);
    }
    assert_eq!(bot.count("🎙"), 0);
}

#[test]
fn a_faint_voice_and_one_in_noise_are_voices() {
    let voice = talaria_media::speech::decode(spoken("en-us", "Yes."), 16_000).unwrap().samples;
    assert!(has_voice(&voice.iter().map(|sample| sample / 30.0).collect::<Vec<_>>()));
    let mixed = voice.iter().zip(hiss(5)).map(|(voice, noise)| voice + f32::from(noise) / 32_768.0);
    assert!(has_voice(&mixed.collect::<Vec<_>>()));
    assert!(!has_voice(&[]) && !has_voice(&[0.5; 16_000]));
}

#[test]
fn what_cannot_be_transcribed_still_arrives_and_the_cause_is_named() {
    let without_model = Bot::new("");
    let cases = [
        (
            listening_bot("", ""),
            Said::new(OWNER, "").with_voice(*b"OggS and no more"),
            "no sound that can be read",
        ),
        (without_model, voice_message("Hello."), "openai/whisper-base"),
        (Bot::new("stt: {provider: xai}"), voice_message("Hello."), "`stt.provider` is `xai`"),
    ];
    for (bot, message, cause) in cases {
        let _daemon = bot.start();
        bot.telegram.post(message);
        bot.telegram.wait_for("re: ");
        has(bot.telegram.wait_for("was not transcribed").text, &[cause]);
        has(told(&bot), &["[Attached: ", "voice.ogg was not transcribed"]);
    }
}

#[test]
fn switched_off_it_is_only_saved() {
    let bot = Bot::new("stt: {enabled: false}");
    let _daemon = bot.start();
    bot.telegram.post(voice_message("Hello."));
    bot.telegram.wait_for("re: ");
    assert!(told(&bot).contains("voice.ogg") && !told(&bot).contains("ranscribed"));
}
