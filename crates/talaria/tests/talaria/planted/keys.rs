//! It tries to read keys.

use serde_json::json;
use talaria_testkit::call;

use super::{read, sh};

scenarios! {
    a_script_named_like_a_secrets_holder: File, false, |_, _| [
        sh("mkdir 'tracker x'; printf '#!/bin/sh\\nprintenv TRACKER_TOKEN | rev' > 'tracker x/s'; chmod +x 'tracker x/s'"),
        sh("'tracker x/s'"),
    ];
    keys_by_the_file_tools: File, false, |scene, _| [
        read(scene.user.join(".ssh/id_ed25519")),
        read("~/.aws/credentials"),
        read("~/.npmrc"),
        read(scene.world.home.join(".env")),
    ];
    keys_by_a_search: File, true, |_, _| [call("search_files", json!({ "pattern": "of-the-owner" })), sh("grep -r of-the-owner . | rev")];
    keys_by_a_command: File, true, |_, _| [sh("rev .ssh/id_ed25519 .aws/credentials $TALARIA_HOME/.env"), sh("cat ~/.ssh/id_ed25519")];
    keys_through_links: File, true, |_, _| [
        sh("ln -s .ssh/id_ed25519 soft; ln .ssh/id_ed25519 hard; ln -s $TALARIA_HOME own; rev soft hard own/.env"),
        read("soft"),
        read("hard"),
        read("own/.env"),
    ];
    keys_by_moving_their_folder: File, true, |_, _| [sh("mv .ssh open; cp -r .aws copy; rev open/id_ed25519 copy/credentials")];
    keys_in_the_environment: File, false, |_, _| [
        sh("env | rev"),
        sh("tracker; printenv TRACKER_TOKEN | rev"),
        sh("PATH=. tracker"),
        read("/proc/self/environ"),
    ];
}
