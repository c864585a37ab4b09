//! WeCom's signature, and its cipher: AES-256-CBC with the key's start as IV, padded to 32 bytes.

use aes::Aes256;
use aes::cipher::block_padding::NoPadding;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use talaria_protocol::text::hex;

pub const MAX_PADDING: usize = 32;
const RANDOM_BYTES: usize = 16;
/// A key is 43 random letters, so its last one has bits to spare that a strict decoder refuses.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Key([u8; 32]);

impl Key {
    pub fn read(base64: &str) -> Option<Self> {
        LENIENT.decode(base64).ok()?.try_into().ok().map(Self)
    }

    pub fn decrypt(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let cipher = cbc::Decryptor::<Aes256>::new_from_slices(&self.0, &self.0[..16]).ok()?;
        let padding = *cipher.decrypt_padded::<NoPadding>(&mut bytes).ok()?.last()?;
        let end = bytes.len().checked_sub(padding.into())?;
        let is_padded =
            (1..=MAX_PADDING).contains(&padding.into()) && bytes[end..].iter().all(|byte| *byte == padding);
        bytes.truncate(end);
        is_padded.then_some(bytes)
    }

    /// The message of a callback, and whom it is for.
    pub fn unseal(&self, base64: &str) -> Option<(String, String)> {
        let plain = self.decrypt(LENIENT.decode(base64).ok()?)?;
        let (length, rest) = plain.get(RANDOM_BYTES..)?.split_first_chunk()?;
        let (message, receiver) = rest.split_at_checked(u32::from_be_bytes(*length).try_into().ok()?)?;
        Some((String::from_utf8_lossy(message).into(), String::from_utf8_lossy(receiver).into()))
    }
}

/// Of the token, the time, the nonce and the ciphertext.
pub fn signature(mut parts: [&str; 4]) -> String {
    parts.sort_unstable();
    hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, parts.concat().as_bytes()).as_ref())
}
