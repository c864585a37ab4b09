//! Feishu in both of its modes, DingTalk and QQ, as stand-ins.

use talaria_testkit::chat::{DingTalk, DingTalkOrg, Feishu, FeishuTenant, QqBot, QqPlatform};

use super::{StoodIn, keeps_the_contract};

#[test]
fn feishu() {
    keeps_the_contract(
        &StoodIn::<FeishuTenant<false>>::new("feishu", Feishu::SEND, "ou_42", "ou_666").on_a_socket(),
    );
}

#[test]
fn feishu_webhook() {
    keeps_the_contract(&StoodIn::<FeishuTenant<true>>::new("feishu", Feishu::SEND, "ou_42", "ou_666"));
}

#[test]
fn dingtalk() {
    keeps_the_contract(
        &StoodIn::<DingTalkOrg>::new("dingtalk", DingTalk::SEND, "ann", "eve").on_a_socket().forgetful(),
    );
}

#[test]
fn qqbot() {
    keeps_the_contract(&StoodIn::<QqPlatform>::new("qqbot", QqBot::SEND, "A42", "B666").on_a_socket());
}
