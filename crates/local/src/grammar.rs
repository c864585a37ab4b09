//! Holds a reply to a JSON schema: properties in the schema's order, and no white space between
//! them for a weak model to get lost in.

use std::sync::{Arc, OnceLock};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::TokEnv;
use llguidance::{JsonCompileOptions, Matcher, ParserFactory};
use serde_json::{Value, json};
use talaria_protocol::ModelError;

use crate::vocabulary::Vocabulary;

/// Indexing the vocabulary takes a while, so it waits for the first schema.
#[derive(Default)]
pub struct Grammars(OnceLock<Result<ParserFactory, String>>);

impl Grammars {
    pub fn compile(&self, vocabulary: &Arc<Vocabulary>, mut schema: Value) -> Result<Matcher, ModelError> {
        let factory = self.0.get_or_init(|| {
            let mut factory = ParserFactory::new_simple(&(vocabulary.clone() as TokEnv))
                .map_err(|error| error.to_string())?;
            factory.quiet();
            Ok(factory)
        });
        let factory = factory.as_ref().map_err(|cause| {
            ModelError::permanent(format!(
                "this model's tokenizer cannot follow a JSON schema: {cause}; choose another model"
            ))
        })?;
        if !schema.is_object() {
            schema = json!({ "allOf": [schema] });
        }
        JsonCompileOptions {
            whitespace_flexible: false,
            coerce_one_of: true,
            ..JsonCompileOptions::default()
        }
        .apply_to(&mut schema);
        let parser = factory.create_parser(TopLevelGrammar::from_json_schema(schema)).map_err(|error| {
            ModelError::permanent(format!(
                "the built-in model cannot follow this JSON schema: {error}; simplify the schema"
            ))
        })?;
        Ok(Matcher::new(Ok(parser)))
    }
}
