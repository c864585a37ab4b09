//! Files on WeChat's CDN, each encrypted with AES-128-ECB under a key of its own.

use aes::Aes128;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};
use talaria_net::header::CONTENT_TYPE;
use talaria_net::{Method, Url};
use talaria_protocol::image_type;
use talaria_protocol::text::hex;

use super::ilink::{HOSTS, Ilink};
use super::updates::{FILE, IMAGE, VIDEO};
use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{self, Api, TRANSFER_TIMEOUT, Upload, text};
use crate::platforms::proof::from_hex;

const BLOCK: usize = 16;

/// The key in hex and the URL of the file that `holder`, such as an `image_item`, names.
pub fn source(holder: &Value, cdn: &Url) -> Option<String> {
    let media = &holder["media"];
    let url = match (text(&media["full_url"]), text(&media["encrypt_query_param"])) {
        ("", "") => return None,
        ("", name) => at(cdn, "download", &[("encrypted_query_param", name)]).into(),
        (url, _) => url.to_owned(),
    };
    // What is in base64 is either the key itself or its hex.
    let key = match (text(&holder["aeskey"]), BASE64_STANDARD.decode(text(&media["aes_key"]))) {
        ("", Ok(key)) if key.len() == 2 * BLOCK => String::from_utf8_lossy(&key).into_owned(),
        ("", Ok(key)) => hex(&key),
        ("", Err(_)) => "unreadable".to_owned(),
        (key, _) => key.to_owned(),
    };
    Some(format!("{key} {url}"))
}

pub async fn download(api: &Api, cdn: &Url, source: &str, limit: usize) -> Result<Vec<u8>, Fault> {
    let (key, url) = source.split_once(' ').unwrap_or_default();
    let request = api.request(Method::GET, api.file_url(url, cdn, HOSTS)?)?;
    let mut bytes = api.download(request, limit.saturating_add(BLOCK)).await?;
    if !key.is_empty() {
        let cipher = from_hex(key).and_then(|key| ecb::Decryptor::<Aes128>::new_from_slice(&key).ok());
        let length = cipher.and_then(|cipher| Some(cipher.decrypt_padded::<Pkcs7>(&mut bytes).ok()?.len()));
        let garbled = || Fault::new(FaultKind::Refused, "the file cannot be decrypted; send it again");
        bytes.truncate(length.ok_or_else(garbled)?);
    }
    match bytes.len() <= limit {
        true => Ok(bytes),
        false => Err(Fault::new(FaultKind::Refused, format!("the file is larger than {limit} bytes"))),
    }
}

/// Returns the item that shows the file. Nobody sees it yet.
pub async fn upload(ilink: &Ilink, cdn: &Url, user: &str, file: Upload) -> Result<Value, Fault> {
    let (api, key, name) = (&ilink.api, random()?, hex(&random()?));
    let sealed = ecb::Encryptor::<Aes128>::new(&key.into()).encrypt_padded_vec::<Pkcs7>(&file.bytes);
    // An upload and an item number the same kinds differently.
    let (uploaded_as, kind, field, mut holder) = match (image_type(&file.bytes), file.media_type.as_str()) {
        (Some(_), _) => (1, IMAGE, "image_item", json!({ "mid_size": sealed.len() })),
        (None, "video/mp4") => (2, VIDEO, "video_item", json!({ "video_size": sealed.len() })),
        (None, _) => {
            (3, FILE, "file_item", json!({ "file_name": file.name, "len": file.bytes.len().to_string() }))
        }
    };
    let plan = json!({
        "filekey": name, "media_type": uploaded_as, "to_user_id": user, "rawsize": file.bytes.len(),
        "rawfilemd5": hex(&Md5::digest(&file.bytes)), "filesize": sealed.len(), "no_need_thumb": true,
        "aeskey": hex(&key),
    });
    drop(file);
    let slot = ilink.post("getuploadurl", plan).await?;
    let url = match text(&slot["upload_full_url"]).trim() {
        "" => {
            at(cdn, "upload", &[("encrypted_query_param", text(&slot["upload_param"])), ("filekey", &name)])
        }
        url => api.file_url(url, cdn, HOSTS)?,
    };
    let request = api.request(Method::POST, url)?.header(CONTENT_TYPE, "application/octet-stream");
    let reply = api.call(request.body(sealed).timeout(TRANSFER_TIMEOUT)).await?;
    let Some(kept) = reply.header("x-encrypted-param").filter(|_| reply.status.is_success()) else {
        return Err(api.refusal(&reply, reply.header("x-error-message").unwrap_or("it kept no file")));
    };
    holder["media"] = json!({ "encrypt_query_param": kept, "aes_key": BASE64_STANDARD.encode(hex(&key)), "encrypt_type": 1 });
    Ok(json!({ "type": kind, field: holder }))
}

fn at(cdn: &Url, action: &str, query: &[(&str, &str)]) -> Url {
    let mut url = api::under(cdn, &[action]);
    url.query_pairs_mut().extend_pairs(query);
    url
}

fn random() -> Result<[u8; BLOCK], Fault> {
    let none = |_| Fault::new(FaultKind::Passing, "the system gave no random bytes for the file's key");
    Ok(generate(&SystemRandom::new()).map_err(none)?.expose())
}
