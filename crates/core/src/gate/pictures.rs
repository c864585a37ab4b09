//! The pictures that a call returns: shown after its result, or put into words for a caller that is no model.

use talaria_protocol::{Entry, Image, JournalError, ModelChoice, Prompt, Saying, Task, ToolStatus, text};

use super::Gate;
use super::attempt::Outcome;
use super::work::Consult;
use crate::{sight, toolbox};

const QUESTION_BYTES: usize = 4000;

impl Gate<'_> {
    pub(super) async fn show(&self, mut outcome: Outcome) -> Result<Outcome, JournalError> {
        let (session, images) = (self.turn.session, std::mem::take(&mut outcome.output.images));
        if images.is_empty() {
            return Ok(outcome);
        }
        let arguments = toolbox::unwrap_call(&self.call.call, false).unwrap_or_default().1;
        let question = text::head(arguments["question"].as_str().unwrap_or_default().trim(), QUESTION_BYTES);
        if self.depth > 0 || session.fold().is_directed() {
            return Ok(if question.is_empty() {
                outcome
            } else {
                self.answer(outcome, question, images).await
            });
        }
        let sight::Fitted { images, scaled, refused } = sight::fit(session, images).await;
        if images.is_empty() {
            outcome.status = ToolStatus::Failed;
            return Ok(outcome.with("error", &refused.join("; ")));
        }
        let (tool, question) = (self.tool.clone(), question.to_owned());
        session.record(Some("tool"), Entry::Shown { tool, images, question })?;
        let notes = [scaled, refused].concat();
        Ok(if notes.is_empty() { outcome } else { outcome.with("images", &notes.join("; ")) })
    }

    async fn answer(&self, mut outcome: Outcome, question: &str, images: Vec<Image>) -> Outcome {
        let prompt = Prompt {
            task: Task::Vision,
            system: sight::FOR_A_QUESTION.to_owned(),
            messages: vec![Saying { by_model: false, text: question.to_owned(), images }],
            schema: None,
            model: ModelChoice::default(),
        };
        let consult = Consult { turn: self.turn, prompt };
        let (status, cause) = match self.stop.run_until_cancelled(consult.ask()).await {
            Some(Ok(reply)) => return outcome.with("analysis", reply.text.trim()),
            Some(Err(error)) => (ToolStatus::Failed, error.message),
            None => (ToolStatus::Interrupted, "interrupted while the image was being looked at".to_owned()),
        };
        outcome.status = status;
        outcome.with("error", &cause)
    }
}
