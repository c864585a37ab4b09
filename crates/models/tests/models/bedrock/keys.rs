//! Where the keys and the region come from.

use serde_json::json;
use talaria_protocol::ModelErrorKind;
use talaria_testkit::{Server, bedrock};

use super::{ID, SECRET, TOKEN, Talk, has};

const CONFIG: &str = "\u{feff}[default]\r\nregion = ap-south-1\r\ns3 =\r\n  region = nested\r\n\r\n\
    [profile work]\r\nREGION=eu-north-1\r\naws_session_token = stale\r\n\
    [profile sso]\r\nsso_session = corp\r\n\
    [profile tool]\r\ncredential_process = print-keys\r\n";
const CREDENTIALS: &str = "# mine\n[default]\naws_access_key_id = AKIDHOME\naws_secret_access_key = a\n\
    aws_session_token = abc==\n\n[work]\naws_access_key_id=AKIDWORK\naws_secret_access_key=b\n";

fn home() -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".aws")).unwrap();
    std::fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
    std::fs::write(home.path().join(".aws/credentials"), CREDENTIALS).unwrap();
    home
}

async fn talk(server: &Server, home: &tempfile::TempDir, variables: &[(&str, &str)]) -> Talk {
    Talk::bedrock_with(server, json!({}), &[&[("HOME", home.path().to_str().unwrap())], variables].concat())
        .await
}

#[tokio::test]
async fn an_api_key_wins_over_variables_and_they_over_the_profile() {
    let (server, home) = (Server::with(|_| bedrock::say("Yes.")), home());
    for (variables, key, region, token) in [
        (&[][..], "=AKIDHOME/", "/ap-south-1/", Some("abc==")),
        (&[("AWS_PROFILE", "work")], "=AKIDWORK/", "/eu-north-1/", None),
        (&[ID, SECRET, ("AWS_DEFAULT_REGION", " us-west-2\n")], "=AKIDMADEUP/", "/us-west-2/", None),
        (&[("AWS_CONFIG_FILE", "~/none")], "=AKIDHOME/", "/us-east-1/", Some("abc==")),
        (&[ID, SECRET, ("AWS_BEARER_TOKEN_BEDROCK", "made-up")], "Bearer made-up", "", None),
    ] {
        talk(&server, &home, variables).await.step().await.unwrap();
        let headers = server.last_request().headers;
        has(&headers["authorization"], key);
        has(&headers["authorization"], region);
        assert_eq!(headers.get("x-amz-security-token").map(String::as_str), token);
    }
}

#[tokio::test]
async fn keys_that_are_renewed_in_the_file_are_used_at_once() {
    let (server, home) = (Server::with(|_| bedrock::say("Yes.")), home());
    let mut talk = talk(&server, &home, &[]).await;
    talk.step().await.unwrap();
    std::fs::write(home.path().join(".aws/credentials"), CREDENTIALS.replace("HOME", "NEW")).unwrap();
    talk.step().await.unwrap();
    has(&server.last_request().headers["authorization"], "=AKIDNEW/");
}

#[tokio::test]
async fn without_usable_keys_nothing_is_sent() {
    let (server, home) = (bedrock::server([]), home());
    for (variables, words) in [
        (&[("AWS_PROFILE", "absent")][..], "`absent` has none"),
        (&[("AWS_PROFILE", "sso")], "export-credentials --profile sso"),
        (&[("AWS_PROFILE", "tool")], "`credential_process`, which Talaria does not follow"),
        (&[("AWS_SHARED_CREDENTIALS_FILE", "~/.aws")], "cannot read"),
        (&[ID], "set both, or neither"),
        (&[("AWS_ACCESS_KEY_ID", "AKID\nX"), SECRET], "control character"),
        (&[ID, SECRET, ("AWS_REGION", "US East (Ohio)")], "not an AWS region"),
    ] {
        let error = talk(&server, &home, variables).await.step().await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Unusable, "{error}");
        has(&error.message, words);
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn other_keys_make_another_identity_so_that_an_outage_ends_with_them() {
    let (server, home) = (bedrock::server([]), home());
    let mut identities = std::collections::BTreeSet::new();
    let mended = (SECRET.0, "mended");
    for variables in [&[][..], &[("AWS_PROFILE", "work")], &[ID, SECRET], &[ID, mended], &[ID, SECRET, TOKEN]]
    {
        let identity = talk(&server, &home, variables).await.remote.endpoint.identity();
        assert!(!identity.contains(SECRET.1) && identities.insert(identity), "{variables:?}");
    }
}
