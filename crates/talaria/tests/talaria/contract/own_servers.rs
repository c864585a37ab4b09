//! Signal, Mattermost and iMessage, whose servers users run themselves and no test can.

use talaria_testkit::chat::{BlueBubbles, Mac, Mattermost, Signal, SignalCli, Team};

use super::{StoodIn, keeps_the_contract};

#[test]
fn signal() {
    let other = StoodIn::<SignalCli>::new("signal", Signal::SEND, "+15551110000", "+15556660000");
    keeps_the_contract(&other.on_a_socket());
}

#[test]
fn mattermost() {
    keeps_the_contract(&StoodIn::<Team>::new("mattermost", Mattermost::SEND, "ann", "eve").on_a_socket());
}

#[test]
fn bluebubbles() {
    keeps_the_contract(&StoodIn::<Mac>::new(
        "bluebubbles",
        BlueBubbles::SEND,
        "+15551110000",
        "eve@example.org",
    ));
}
