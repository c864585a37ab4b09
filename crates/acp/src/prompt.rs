//! Reads an editor's prompt: its words, its images and what is attached to it.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use talaria_protocol::text::fenced;
use talaria_protocol::{CommandHelp, Image, MAX_INPUT_BYTES, Op, text};
use url::Url;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGES: usize = 20;
/// They would put another session behind the id that the editor knows.
pub(crate) const SWITCHING: [&str; 6] = ["new", "reset", "resume", "sessions", "branch", "fork"];

#[derive(Default)]
pub(crate) struct Prompt {
    words: String,
    files: String,
    images: Vec<Image>,
    /// The attached web pages, which are outside text, with their addresses.
    pages: Vec<(String, String)>,
}

impl Prompt {
    pub fn read(blocks: Vec<ContentBlock>) -> Result<Self, String> {
        let (mut prompt, mut after_text) = (Self::default(), false);
        for block in blocks {
            let is_text = matches!(block, ContentBlock::Text(_));
            if std::mem::replace(&mut after_text, is_text) && is_text {
                prompt.words.push('\n');
            }
            match block {
                ContentBlock::Text(content) => prompt.words += &content.text,
                ContentBlock::Image(image) => prompt.add_image(&image.mime_type, image.data)?,
                ContentBlock::ResourceLink(link) => prompt.mention(&link.uri),
                ContentBlock::Resource(embedded) => prompt.attach(embedded.resource)?,
                _ => return Err("only text, files and images can be sent; put it in words".to_owned()),
            }
        }
        let pages: usize = prompt.pages.iter().map(|(_, page)| page.len()).sum();
        if prompt.words.len() + prompt.files.len() + pages > MAX_INPUT_BYTES {
            let limit = text::size(MAX_INPUT_BYTES as u64);
            return Err(format!(
                "the message is longer than {limit}; name large files rather than attach them"
            ));
        }
        Ok(prompt)
    }

    /// What to send between turns. The last is the message or the command.
    pub fn into_ops(self, commands: &[CommandHelp]) -> Result<Vec<Op>, String> {
        let Self { words, files, images, pages } = self;
        let first = words.split_whitespace().next().unwrap_or_default();
        let name = first.strip_prefix('/').filter(|name| !name.contains('/')).map(str::to_lowercase);
        if name.as_deref().is_some_and(|name| SWITCHING.contains(&name)) {
            return Err(
                "use the editor's own list of threads to start a session or go back to one".to_owned()
            );
        }
        let known = commands.iter().find(|command| Some(&command.name) == name.as_ref());
        // "/tmp is full" is a message.
        if known.is_none() && (name.is_none() || first != words.trim()) {
            let input = Op::Input { key: String::new(), text: words + &files, images };
            return Ok(pages.into_iter().map(note).chain([input]).collect());
        }
        if !images.is_empty() || !pages.is_empty() {
            return Err("a slash command takes no image or web page; send that in a message first".to_owned());
        }
        Ok(vec![Op::Command { line: words + &files }])
    }

    /// The same as the answer to a question, where a number picks a choice.
    pub fn into_answer(self, choices: &[String]) -> Result<(Vec<Op>, String), String> {
        if !self.images.is_empty() {
            return Err("a question waits for an answer in words; send the image after that".to_owned());
        }
        let number = self.words.trim().trim_end_matches(['.', '。']).parse::<usize>().ok();
        let chosen = number.and_then(|number| choices.get(number.checked_sub(1)?)).cloned();
        Ok((self.pages.into_iter().map(note).collect(), chosen.unwrap_or(self.words) + &self.files))
    }

    fn mention(&mut self, uri: &str) {
        if !self.words.is_empty() && !self.words.ends_with(char::is_whitespace) {
            self.words.push(' ');
        }
        self.words += &format!("`{}`", name_of(uri));
    }

    fn attach(&mut self, resource: EmbeddedResourceResource) -> Result<(), String> {
        match resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                self.mention(&file.uri);
                let shown = format!("[Attached: {}]\n{}", name_of(&file.uri), fenced("", &file.text));
                match Url::parse(&file.uri).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
                    true => self.pages.push((file.uri, shown)),
                    false => self.files += &format!("\n\n{shown}"),
                }
            }
            EmbeddedResourceResource::BlobResourceContents(file) => {
                self.mention(&file.uri);
                match file.mime_type.filter(|kind| IMAGE_TYPES.contains(&kind.as_str())) {
                    Some(kind) => self.add_image(&kind, file.blob)?,
                    None if file.uri.starts_with("file:") => {}
                    None => {
                        return Err(
                            "an attachment is neither text nor an image; save it as a file".to_owned()
                        );
                    }
                }
            }
            _ => return Err("an attachment is of an unknown kind; save it as a file".to_owned()),
        }
        Ok(())
    }

    /// A damaged one would stay in the history, and fail every later request.
    fn add_image(&mut self, kind: &str, mut base64: String) -> Result<(), String> {
        let media_type = kind.to_lowercase().replace("/jpg", "/jpeg");
        if !IMAGE_TYPES.contains(&media_type.as_str()) {
            return Err("an image is not PNG, JPEG, GIF or WebP; convert it to one of those".to_owned());
        }
        base64.retain(|c| !c.is_ascii_whitespace());
        let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
        if base64.is_empty() || !base64.trim_end_matches('=').bytes().all(is_digit) {
            return Err("an image's data is not base64; attach it again".to_owned());
        }
        if self.images.len() == MAX_IMAGES {
            return Err(format!("a message may have {MAX_IMAGES} images; send the rest in the next one"));
        }
        self.images.push(Image { media_type, base64: base64.into() });
        Ok(())
    }
}

fn note((address, text): (String, String)) -> Op {
    Op::Note { key: String::new(), text, outside: Some(address) }
}

/// A file as the tools know it, with the lines that were selected.
fn name_of(uri: &str) -> String {
    let file = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    match file.and_then(|url| Some((url.to_file_path().ok()?, url))) {
        Some((path, url)) => {
            format!(
                "{}{}",
                path.display(),
                url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default()
            )
        }
        None => text::preview(uri, 2000),
    }
}
