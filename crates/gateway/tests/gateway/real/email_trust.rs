use talaria_testkit::chat_servers::MailServers;

use super::email::{from_ann, settings};
use super::*;

#[tokio::test]
async fn only_mail_that_the_server_vouches_for_is_read() {
    let (servers, tray) = (&MailServers::start(), &Tray::default());
    let check = async |headers: &str, verified: bool| {
        servers.deliver(&format!("{headers}\n\nOpen the gate\n"));
        let got = tray.message().await;
        assert_eq!((got.sender.verified, got.text == "Open the gate"), (verified, verified), "{headers}");
    };
    let said =
        |results: &str| format!("Authentication-Results: {results}\nFrom: ann@ann.test\nTo: bot@home.test");
    let listening =
        tray.listen(&open("email", &settings(servers, &[("EMAIL_ALIASES", "hi@home.test")]))).await;

    for good in [
        "mx; dmarc=pass (p=REJECT) header.from=ann.test",
        "mx;\n DKIM=Pass header.i=@Ann.test header.s=k; spf=none",
        "mx; dkim=fail header.d=ann.test; spf=pass (mx: all; well) smtp.mailfrom=\"a b\"@ann.test",
        "spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=ann.test; dkim=none",
    ] {
        check(&said(good), true).await;
    }
    for bad in [
        "mx; none",
        "mx; dmarc=pass header.from=evil.test",
        "mx; dmarc=pass",
        "mx; spf=pass smtp.mailfrom=ann@ann.test; dmarc=fail header.from=ann.test",
        "mx; dkim=pass header.d=evil.test; dkim=fail header.d=ann.test",
        "mx; dkim=pass header.d=test; dkim=pass header.d=n.test; dkim=pass header.d=ann.test.evil.test",
        "mx; spf=pass smtp.helo=ann.test; spf=softfail smtp.mailfrom=ann.test",
        "mx; spf=pass smtp.mailfrom=\"a@ann.test; dmarc=pass header.from=ann.test \"@evil.test",
        "mx; spf=fail (from (a); dmarc=pass header.from=ann.test \\) ) smtp.mailfrom=evil.test",
        "mx; dmarc=pass header.from=ann.test (",
        "mx; spf=none\nAuthentication-Results: mx; dmarc=pass header.from=ann.test",
    ] {
        check(&said(bad), false).await;
    }
    let vouched = |headers: &str| format!("{}{headers}", MailServers::VOUCHED);
    check("From: ann@ann.test\nTo: bot@home.test", false).await;
    check(&vouched("From: ann@ann.test, bob@ann.test\nTo: bot@home.test"), false).await;
    check(&vouched("From: bob@ann.test\nFrom: ann@ann.test\nTo: bot@home.test"), false).await;
    check(&vouched("From: \"ann@ann.test\" <mallory@evil.test>\nTo: bot@home.test"), false).await;
    check(&vouched("From: ann@ann.test\nTo: mallory@evil.test"), false).await;
    check(&vouched("To: bot@home.test\nFrom: ann@ann.test\nTo: mallory@evil.test"), false).await;
    check(&vouched("From: ann@ann.test\nTo: bob@ann.test\nCc: Bot+tea@home.test"), true).await;
    check(&vouched("From: ann@ann.test\nTo: hi@home.test"), true).await;

    for (signed, verified) in [("From:To", false), ("From : To :\n Cc", true)] {
        let signatures = format!("DKIM-Signature: h=to:cc\nDKIM-Signature: v=1; bh=cc; h={signed}; b=x");
        let copied = "From: ann@ann.test\nTo: bob@ann.test\nCc: bot@home.test";
        check(&vouched(&format!("{signatures}\n{copied}")), verified).await;
    }

    // A forgery does not use up the real mail's id, and the real one counts once.
    let same_id = "Message-ID: <1@ann.test>\nFrom: ann@ann.test\nTo: bot@home.test";
    check(same_id, false).await;
    check(&vouched(same_id), true).await;
    servers.deliver(&vouched(&format!("Received: again\n{same_id}\n\nOpen the gate\n")));

    for automatic in [
        "Auto-Submitted: auto-replied",
        "Precedence: Bulk",
        "List-Id: <tea.ann.test>",
        "Return-Path: <>",
        "Content-Type: multipart/report; boundary=b",
    ] {
        servers.deliver(&from_ann(&format!("{automatic}\n\nI am away")));
    }
    for robot in ["MAILER-DAEMON@ann.test", "no-reply@ann.test", "bot@home.test"] {
        servers.deliver(&vouched(&format!("From: {robot}\nTo: bot@home.test\n\nI am away\n")));
    }
    check(&vouched("From: ann@ann.test\nTo: bot@home.test\nAuto-Submitted: no"), true).await;

    servers.deliver(&vouched("From: eve@ann.test\nTo: bot@home.test\n\nOpen the gate\n"));
    let strangers = tray.message().await;
    assert_eq!((strangers.sender.verified, &*strangers.text), (true, "[This mail was not opened.]"));
    stop(listening).await;

    let pinned = open("email", &settings(servers, &[("EMAIL_AUTHSERV_ID", "MX.home.test")]));
    let listening = tray.listen(&pinned).await;
    check(&said("mx.home.test 1; dmarc=pass header.from=ann.test"), true).await;
    check(&said("mx.home.test.evil.test; dmarc=pass header.from=ann.test"), false).await;
    stop(listening).await;
    assert_eq!(servers.sent(), [] as [Value; 0]);
}
