//! `text_to_speech`, and how what it makes arrives.

use serde_json::{Value, json};
use talaria_media::speech::decode;
use talaria_testkit::chat::{Said, Trouble};
use talaria_testkit::chat_servers::Synapse;
use talaria_testkit::{Received, Response, Server, call, eventually, say};

use super::formats::MP3;
use super::{listening_bot, through};
use crate::gateway::{Bot, Daemon, OWNER};
use crate::stand_in::StandIn;
use crate::world::{Ran, World, has};

/// A model that speaks and sends the result, unless `otherwise` has an answer.
pub fn speak_when(
    otherwise: impl Fn(&Received) -> Option<Response> + Send + Sync + 'static,
) -> impl Fn(&Received) -> Response + Send + Sync + 'static {
    move |request| match request.messages().last().unwrap()["role"].as_str() {
        Some("tool") => say(request.results().last().unwrap()["media_tag"].as_str().unwrap()),
        _ => otherwise(request)
            .unwrap_or_else(|| call("text_to_speech", json!({ "text": "Good morning, my friend." }))),
    }
}

/// The results of these calls.
fn speak(config: &str, calls: &[Value]) -> (World, Vec<Value>) {
    let calls = calls.iter().map(|arguments| call("text_to_speech", arguments.clone()));
    let world = World::new(calls.chain([say("Done.")]));
    world.configure(config);
    world.ask("Speak");
    let results = world.results();
    (world, results)
}

#[test]
fn it_arrives_as_a_voice_note_that_whisper_understands() {
    let bot = Bot::with(Server::with(speak_when(|_| None)), "");
    let _daemon = bot.start();
    bot.telegram.say(OWNER, "Greet me");
    let sent = bot.telegram.wait_until("a file", |sent| sent.file.is_some());
    assert!(sent.is_voice && bot.telegram.refusals().is_empty());
    let note = sent.file.unwrap().bytes;
    let by_libopus = decode(through("opusdec", &["--force-wav", "in", "out"], &note), 24_000).unwrap();
    let claimed = bot.world.results()[0]["seconds"].as_f64().unwrap();
    assert!((by_libopus.seconds() - claimed).abs() < 0.06, "{claimed}");

    // As for a user who takes no voice messages.
    bot.telegram.fail_next("sendVoice", Trouble::Status(400));
    bot.telegram.say(OWNER, "Again");
    bot.telegram.wait_until("a plain file", |sent| sent.file.is_some() && !sent.is_voice);

    let listener = listening_bot("", "");
    let _daemon = listener.start();
    listener.telegram.post(Said::new(OWNER, "").with_voice(note));
    has(listener.telegram.wait_for("re: ").text.to_lowercase(), &["good morning"]);
}

#[test]
fn matrix_has_voice_messages_both_ways() {
    let (server, ears) =
        (Synapse::start(), StandIn::with(|_| talaria_testkit::reply_json(200, &json!({ "text": "你好" }))));
    let world = World::with(Server::with(speak_when(|_| None)));
    world.configure(&format!("stt: {{provider: openai, openai: {{base_url: '{}'}}}}\n", ears.url));
    let login = format!(
        "MATRIX_HOMESERVER={}\nMATRIX_USER_ID=bot\nMATRIX_PASSWORD='{}'",
        server.url, server.password
    );
    world.write_home(".env", format!("{login}\nMATRIX_ALLOWED_USERS=@ann:home.test\n"));
    let _daemon = Daemon::of(world.command(&["gateway", "run"]));
    eventually("it connects", || world.read_home("logs/gateway.log").contains("matrix: connected"));
    let room = server.room("ann", json!({}));
    let find = |fits: &dyn Fn(&Value) -> bool| {
        eventually("it answers", || server.said_by_bot(&room).iter().any(fits));
        server.said_by_bot(&room).into_iter().find(fits).unwrap()
    };
    server.say("ann", &room, "Greet me");
    let note = find(&|content| content["msgtype"] == "m.audio");
    assert!(note["org.matrix.msc3245.voice"].is_object() && note["info"]["duration"].as_u64() > Some(1000));
    assert!(note["org.matrix.msc1767.audio"]["waveform"].as_array().unwrap().len() > 30, "{note}");

    server.send("ann", &room, "m.room.message", note);
    find(&|content| content["body"] == "🎙 你好");
    has(ears.last().body, &["OpusHead"]);
}

#[test]
fn the_text_is_only_ever_text() {
    let text = "-w stolen.wav $(touch ran) `touch ran`; touch ran\u{0}\n--version";
    let (world, results) = speak(
        "",
        &[
            json!({ "text": text, "output_path": "out/a.wav" }),
            json!({ "text": "你好，世界", "output_path": "out/b.ogg" }),
            json!({ "text": " … " }),
            json!({ "text": "word ".repeat(1000) }),
            json!({ "text": "Hello", "output_path": "c.mp3" }),
        ],
    );
    let seconds =
        |name: &str| decode(std::fs::read(world.workspace.join(name)).unwrap(), 24_000).unwrap().seconds();
    assert!(seconds("out/a.wav") > 3.0 && (0.7..3.0).contains(&seconds("out/b.ogg")), "{results:?}");
    assert_eq!(std::fs::read_dir(&world.workspace).unwrap().count(), 1);
    for (result, cause) in results[2..].iter().zip(["no words", "4096", ".ogg or .wav"]) {
        has(result, &[cause]);
    }
}

#[test]
fn the_speed_and_the_voice_take_effect() {
    let said = |config| speak(config, &[json!({ "text": "One, two, three, four." })]).1.remove(0);
    assert!(
        said("tts: {speed: 0.5}\n")["seconds"].as_f64() > said("")["seconds"].as_f64().map(|it| it * 1.5)
    );
    has(said("tts: {espeak: {voice: nosuchvoice}}\n"), &["made no sound", "voice"]);
}

#[test]
fn the_voice_is_that_of_most_of_the_text() {
    for (text, voice) in
        [("Your meeting with 王 is at 3 on May 12", "en-us"), ("约翰・史密斯用了 git", "cmn-latn-pinyin")]
    {
        let sound = |config: &str| {
            let (world, _) = speak(config, &[json!({ "text": text, "output_path": "a.wav" })]);
            std::fs::read(world.workspace.join("a.wav")).unwrap()
        };
        assert!(sound("") == sound(&format!("tts: {{espeak: {{voice: {voice}}}}}\n")), "{text}");
    }
}

#[test]
fn a_provider_speaks() {
    let server = StandIn::with(|_| Response::new(200, "audio/mpeg", vec![MP3.to_vec()]));
    let place = format!("base_url: '{}', api_key: own", server.url);
    let calls = [json!({ "text": "你好" }), json!({ "text": "你好", "output_path": "a.mp3" })];
    let (world, results) =
        speak(&format!("tts: {{provider: openai, speed: 1.5, openai: {{{place}, voice: nova}}}}\n"), &calls);
    let wanted = json!({ "model": "gpt-4o-mini-tts", "input": "你好", "voice": "nova", "response_format": "mp3", "speed": 1.5 });
    assert_eq!((&*server.last().path, server.last().json), ("/v1/audio/speech", wanted));
    assert!(std::fs::read(results[0]["file_path"].as_str().unwrap()).unwrap().starts_with(b"OggS"));
    assert_eq!(std::fs::read(world.workspace.join("a.mp3")).unwrap(), MP3);

    speak(&format!("tts: {{provider: elevenlabs, elevenlabs: {{{place}, voice_id: a/b}}}}\n"), &calls[..1]);
    let request = server.last();
    assert_eq!((&*request.path, &*request.headers["xi-api-key"]), ("/v1/text-to-speech/a%2Fb", "own"));
    assert_eq!(request.json, json!({ "text": "你好", "model_id": "eleven_multilingual_v2" }));
}

#[test]
fn what_is_missing_is_not_offered_and_the_doctor_says_how_to_get_it() {
    for (config, cure) in [
        ("", "apt install espeak-ng"),
        ("tts: {piper: {voice: en_US-lessac-medium}}\n", "pip install piper-tts"),
        ("tts: {provider: edge}\n", "set it to piper, espeak"),
        ("tts: {provider: openai}\n", "VOICE_TOOLS_OPENAI_KEY"),
    ] {
        let world = World::with(Server::with(|_| say("Hi")));
        world.configure(config);
        let run =
            |verb| Ran::of(world.command(&[verb]).env("PATH", &world.workspace).spawn().unwrap()).stdout;
        has(run("doctor"), &["text_to_speech is not offered", cure, "openai/whisper-base"]);
        assert!(!run("tools").contains("text_to_speech"));
    }
    has(World::new([]).run(&["tools"]).ok(), &["text_to_speech"]);
}
