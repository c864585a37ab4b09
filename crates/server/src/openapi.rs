//! The OpenAPI document, made from the table of routes and the types that they read and write.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::error::ErrorBody;
use crate::routes::{Handler, ROUTES};

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    // A type that is both read and written has one schema. That for reading is the looser, so it holds for both.
    let mut schemas = settings.into_generator();
    let error = json!({
        "description": "A refusal or a failure",
        "content": { "application/json": { "schema": schemas.subschema_for::<ErrorBody>() } },
    });
    let mut paths = json!({});
    for route in ROUTES.iter() {
        let in_path = route.path.split(['{', '}']).nth(1).map(|name| {
            json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string", "minLength": 1 } })
        });
        let others = route.parameters.iter().map(|it| {
            json!({ "name": it.name, "in": it.place, "description": it.about, "schema": (it.schema)(&mut schemas) })
        });
        let parameters: Vec<_> = in_path.into_iter().chain(others).collect();
        let mut operation = json!({
            "operationId": route.name,
            "summary": route.about,
            "parameters": parameters,
            "responses": { "4XX": error, "5XX": error },
        });
        if route.needs_full_key {
            operation["description"] = json!("A narrowed key is refused.");
        }
        if matches!(route.handler, Handler::Open(_)) {
            operation["security"] = json!([]);
        }
        if let Some(body) = route.body {
            operation["requestBody"] =
                json!({ "content": { "application/json": { "schema": body(&mut schemas) } } });
        }
        for (status, content_type, schema) in &route.replies {
            let reply = &mut operation["responses"][status.to_string()];
            reply["description"] = json!("Success");
            if !content_type.is_empty() {
                reply["content"][content_type] =
                    schema.map_or(json!({}), |it| json!({ "schema": it(&mut schemas) }));
            }
        }
        paths[route.path][route.method.as_str().to_lowercase()] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Talaria", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "key": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } },
            "schemas": schemas.take_definitions(true),
        },
    })
}
