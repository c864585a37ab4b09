//! The HTTP daemon of signal-cli, with `--receive-mode on-connection`.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Answer, File, Record, Request, Said, Sent, Service, StandIn, State, TICK};

pub type Signal = StandIn<SignalCli>;

#[derive(Default)]
pub struct SignalCli {
    waiting: VecDeque<Value>,
    newest: Value,
    clock: u64,
}

impl Signal {
    pub const ACCOUNT: &str = "+15550000000";
    pub const SEND: &str = "send";

    pub fn post_json(&self, envelope: Value) {
        self.lock().service.waiting.push_back(envelope);
    }
}

impl Service for SignalCli {
    fn name(request: &Request) -> String {
        request.text("method").unwrap_or_else(|| request.path.clone())
    }

    fn answer(stand_in: &Signal, request: &Request) -> Answer {
        let (State { record, service }, params) = (&mut *stand_in.lock(), &request.params["params"]);
        let outcome = match Self::name(request).as_str() {
            _ if request.path != "/api/v1/rpc" => return Self::error(404, ""),
            _ if params["account"] != Signal::ACCOUNT => Err((-32602, "Specified account does not exist")),
            "send" => service.send(record, params),
            "getAttachment" => (record.download(params["id"].as_str().unwrap_or_default()))
                .map(|file| json!({ "data": BASE64_STANDARD.encode(file.body) }))
                .ok_or((-1, "Could not find attachment")),
            "listGroups" | "sendTyping" | "version" => Ok(json!({})),
            _ => Err((-32601, "Method not implemented")),
        };
        Answer::json(
            200,
            &match outcome {
                Ok(result) => json!({ "jsonrpc": "2.0", "id": request.params["id"], "result": result }),
                Err((code, message)) => {
                    json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } })
                }
            },
        )
    }

    fn error(status: u16, _: &str) -> Answer {
        Answer::bytes(status, "")
    }

    fn limited(seconds: u64) -> Answer {
        let data = json!({ "response": { "results": [{ "retryAfterSeconds": seconds }] } });
        Answer::json(200, &json!({ "error": { "code": -5, "message": "Rate limit", "data": data } }))
    }

    fn bad_markup() -> Answer {
        Self::error(400, "")
    }

    fn settings(origin: &str) -> Value {
        json!({ "extra": { "http_url": origin, "account": Signal::ACCOUNT } })
    }

    fn direct_chat(user: &str) -> String {
        user.into()
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        self.clock += 1;
        let mut message = json!({ "timestamp": self.clock, "message": said.text });
        if said.mention {
            message["message"] = format!("\u{fffc} {}", said.text).into();
            message["mentions"] =
                json!([{ "name": "Bot", "number": Signal::ACCOUNT, "start": 0, "length": 1 }]);
        }
        if let Some(chat) = &said.chat {
            message["groupInfo"] = json!({ "groupId": chat.trim_start_matches("group:"), "type": "DELIVER" });
        }
        if let Some(replied) = &said.reply_to {
            message["quote"] = json!({ "authorNumber": Signal::ACCOUNT, "text": replied.text });
        }
        if let Some(file) = &said.file {
            let (id, name) = (record.keep(file).to_string(), (!said.is_voice).then_some(&file.name));
            message["attachments"] =
                json!([{ "id": id, "filename": name, "contentType": file.media_type() }]);
        }
        self.newest = json!({ "sourceNumber": said.user, "timestamp": self.clock, "dataMessage": message });
        self.waiting.push_back(self.newest.clone());
        format!("{} {}", self.clock, said.user)
    }

    fn press(&mut self, _: &mut Record, _: &str, _: &Sent, _: &str) {
        panic!("Signal has no buttons");
    }

    fn redeliver(&mut self, _: &mut Record) {
        self.waiting.push_back(self.newest.clone());
    }

    fn converse(stand_in: &Signal, _: &Request, mut socket: &TcpStream) -> io::Result<()> {
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n:\n\n")?;
        socket.set_read_timeout(Some(TICK))?;
        stand_in.lock().record.connections += 1;
        while socket.read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            let waiting = &mut stand_in.lock().service.waiting;
            while let Some(envelope) = waiting.front() {
                let event = json!({ "envelope": envelope, "account": Signal::ACCOUNT });
                socket.write_all(format!("event:receive\ndata:{event}\n\n").as_bytes())?;
                waiting.pop_front();
            }
        }
        Ok(())
    }
}

impl SignalCli {
    fn send(&mut self, record: &mut Record, params: &Value) -> Result<Value, (i64, &'static str)> {
        let group = params["groupId"].as_str().map(|id| format!("group:{id}"));
        let chat =
            group.or(params["recipient"][0].as_str().map(Into::into)).ok_or((-1, "No recipients given"))?;
        let text = params["message"].as_str().unwrap_or_default().to_owned();
        if text.len() > 2000 {
            record.refusals.push("a message that would become an attachment".into());
        }
        let file = params["attachments"][0].as_str().and_then(|address| {
            let (name, content) = address.split_once(";filename=")?.1.split_once(";base64,")?;
            Some(File { name: name.into(), bytes: BASE64_STANDARD.decode(content).ok()? })
        });
        let reply_to =
            params["quoteAuthor"].as_str().map(|author| format!("{} {author}", params["quoteTimestamp"]));
        self.clock += 1;
        let id = self.clock.to_string();
        record.sent.push(Sent { id, chat, raw: text.clone(), text, reply_to, file, ..Sent::default() });
        Ok(json!({ "timestamp": self.clock, "results": [{ "type": "SUCCESS" }] }))
    }
}
