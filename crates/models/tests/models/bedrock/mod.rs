//! Bedrock Converse, against its stand-in on loopback and against botocore.

mod botocore;
mod failures;
mod keys;
mod requests;

use serde_json::{Value, json};
use talaria_testkit::Server;

use crate::talk::{Talk, has, result};

const CLAUDE: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
const ID: (&str, &str) = ("AWS_ACCESS_KEY_ID", "AKIDMADEUP");
const SECRET: (&str, &str) = ("AWS_SECRET_ACCESS_KEY", "made/up+secret");
const TOKEN: (&str, &str) = ("AWS_SESSION_TOKEN", "made+up/session+token==");

impl Talk {
    async fn bedrock(server: &Server, settings: Value) -> Self {
        Self::bedrock_with(server, settings, &[ID, SECRET]).await
    }

    async fn bedrock_with(server: &Server, settings: Value, variables: &[(&str, &str)]) -> Self {
        let usual = json!({ "provider": "bedrock", "default": CLAUDE, "base_url": server.origin });
        Self::open(usual, settings, variables).await
    }
}
