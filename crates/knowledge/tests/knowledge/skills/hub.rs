//! Telling sources apart, and what an archive may not do.

use std::io::{Read, Write};

use talaria_knowledge::skills::hub::Origin;
use talaria_net::Http;

use super::{has, text};

#[test]
fn sources_are_told_apart() {
    let git = |url: &str, revision: Option<&str>, path: &str| {
        Some(Origin::Git {
            url: url.to_owned(),
            revision: revision.map(str::to_owned),
            path: path.to_owned(),
        })
    };
    let download = |url: &str| Some(Origin::Download(url.parse().unwrap()));
    let release = "https://github.com/o/r/releases/download/v1/a.zip";
    let cases = [
        ("o/r", git("https://hub.test/o/r", None, "")),
        (" o/r/skills/a/@v1 ", git("https://hub.test/o/r", Some("v1"), "skills/a")),
        ("https://github.com/o/r/tree/main/skills/a", git("https://hub.test/o/r", Some("main"), "skills/a")),
        ("https://github.com/o/r/blob/v2/a/SKILL.md", git("https://hub.test/o/r", Some("v2"), "a")),
        ("git@host.test:o/r.git#dev", git("git@host.test:o/r.git", Some("dev"), "")),
        ("https://host.test/r.git", git("https://host.test/r.git", None, "")),
        ("https://host.test/a.TGZ?x=1", download("https://host.test/a.TGZ?x=1")),
        (release, download(release)),
        ("./absent", Some(Origin::Local("./absent".into()))),
        ("absent.zip", Some(Origin::Local("absent.zip".into()))),
        ("invoices", None),
    ];
    for (typed, expected) in cases {
        assert_eq!(Origin::parse(typed, "https://hub.test/"), expected, "{typed}");
    }
}

/// The files of the one skill in an archive.
async fn unpacked(archive: Vec<u8>) -> Result<Vec<String>, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&archive).unwrap();
    let fetched = Origin::Local(file.path().to_owned()).fetch(&Http::default()).await?;
    Ok(fetched.pick(None)?.files()?.iter().map(|name| name.display().to_string()).collect())
}

/// A skill, and one more entry whose name is written unchecked.
fn tar(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |name: &str, kind, size, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        archive.append(&header, content).unwrap();
    };
    let skill = text("a", "A", "");
    add("./a/SKILL.md", tar::EntryType::Regular, skill.len() as u64, &mut skill.as_bytes());
    add(name, kind, size, &mut std::io::repeat(0).take(size));
    archive.into_inner().unwrap()
}

fn zip(name: &str, is_link: bool) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    archive.start_file("a/SKILL.md", options).unwrap();
    archive.write_all(text("a", "A", "").as_bytes()).unwrap();
    if is_link { archive.add_symlink(name, "SKILL.md", options) } else { archive.start_file(name, options) }
        .unwrap();
    archive.finish().unwrap().into_inner()
}

#[tokio::test]
async fn an_archive_gives_only_plain_files_within_its_folder_and_its_limit() {
    use tar::EntryType::{Fifo, Link, Regular, Symlink};
    assert_eq!(unpacked(tar("a/scripts/說明.sh", Regular, 3)).await.unwrap(), ["scripts/說明.sh"]);
    assert_eq!(unpacked(zip("a\\scripts\\x.sh", false)).await.unwrap(), ["scripts/x.sh"]);
    for harmless in
        [zip("__MACOSX/a/._SKILL.md", false), tar("a/.git/hooks/x", Regular, 1), tar("elsewhere", Symlink, 0)]
    {
        assert_eq!(unpacked(harmless).await.unwrap(), [""; 0]);
    }

    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&[0; 1_000_000]).unwrap();
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut header = tar::Header::new_gnu();
    header.set_path("a/big").unwrap();
    header.set_size(101_000_000);
    header.set_cksum();
    bomb.write_all(header.as_bytes()).unwrap();
    let bomb = [bomb.finish().unwrap(), packer.finish().unwrap().repeat(102)].concat();

    let cases = [
        (tar("a/../../x", Regular, 1), "leads out"),
        (zip("../x", false), "leads out"),
        (zip("a\\..\\..\\x", false), "leads out"),
        (tar("a/x", Symlink, 0), "a/x is a link"),
        (tar("a/x", Link, 0), "a/x is a link"),
        (tar("a/x", Fifo, 0), "a/x is a link or a device"),
        (zip("a/x", true), "a/x is a link"),
        (tar("a/SKILL.md", Regular, 1), "cannot unpack"),
        (bomb, "more than 100 MB"),
        (b"PK broken".to_vec(), "cannot be read"),
        (b"<html>".to_vec(), "not a .zip"),
    ];
    for (archive, cause) in cases {
        has(unpacked(archive).await.unwrap_err(), &[cause]);
    }
}
