//! Sends each call to its route.

use axum::http::header::RETRY_AFTER;
use axum::http::{Method, StatusCode};
use serde_json::json;
use tokio::sync::Mutex;

use super::Endpoint;
use super::call::{Call, Desk, RATE_WINDOW, refusal};
use crate::adapter::{Fault, Intake};
use crate::platforms::callback::{self, Answer};

pub async fn serve(endpoint: &Endpoint, intake: &dyn Intake) -> Fault {
    let desk = &match Desk::open(endpoint, intake) {
        Ok(desk) => Mutex::new(desk),
        Err(fault) => return fault,
    };
    let answer = |callback::Call { method, path, headers, body, .. }| async move {
        let (status, body) = match path.strip_prefix("/webhooks/").map(str::to_lowercase) {
            _ if path == "/health" => (StatusCode::OK, json!({ "status": "ok", "platform": "webhook" })),
            None => refusal(StatusCode::NOT_FOUND, "calls go to /webhooks/ROUTE"),
            Some(_) if method != Method::POST => refusal(StatusCode::METHOD_NOT_ALLOWED, "use POST"),
            Some(route) => {
                let (Ok(answer) | Err(answer)) =
                    desk.lock().await.answer(Call { route, headers, body }).await;
                answer
            }
        };
        let mut answer = Answer { status, ..Answer::json(&body) };
        if status == StatusCode::TOO_MANY_REQUESTS {
            answer.headers.insert(RETRY_AFTER, RATE_WINDOW.as_secs().into());
        }
        Ok(answer)
    };
    endpoint.door.serve(intake, answer).await
}
