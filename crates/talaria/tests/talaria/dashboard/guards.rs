//! Login, the guards and the frame.

use crate::world::World;

#[test]
fn only_the_owner_gets_in() {
    super::play(&World::new([]), "guards");
}

#[test]
fn a_port_that_another_program_has_gets_no_link() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let ran = World::new([]).run(&["dashboard", "--no-open", "--port", &port]);
    ran.fails_with(&["cannot listen", "--port"]);
    assert_eq!(ran.stdout, "");
}
