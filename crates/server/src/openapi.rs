//! The OpenAPI 3.1 document, made from the table of routes.

use metacore_contracts::{schema, text};
use serde_json::{Value, json};

use crate::routes::{self, Route};

pub fn document() -> Value {
    let mut paths = json!({});
    for route in routes::all() {
        paths[route.path][route.method.to_lowercase()] = operation(&route);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "MetaCore Hub", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {"Error": schema::of::<metacore_engine::Error>()},
        },
    })
}

fn operation(route: &Route) -> Value {
    let string = json!({"type": "string"});
    let mut parameters = Vec::new();
    if route.path.contains("{id}") {
        parameters.push(json!({"name": "id", "in": "path", "required": true, "schema": string}));
    }
    if route.is_input {
        parameters.push(json!({"name": "Idempotency-Key", "in": "header", "schema": string}));
    }
    let query = route.query.map_or_default(|query| query());
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        let required = query["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        parameters.push(json!({"name": name, "in": "query", "required": required, "schema": schema}));
    }

    let roles = route.action.roles().iter().map(ToString::to_string).chain(["operator".to_owned()]);
    let (media_type, reply) = route.reply;
    let refusal = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    let mut operation = json!({
        "operationId": format!("{}{}", route.method, &route.path[3..]).to_lowercase().replace('/', "_").replace(['{', '}'], ""),
        "summary": route.summary,
        "description": format!("Roles: {}.", text::list(roles, 4)),
        "parameters": parameters,
        "responses": {
            "2XX": {"description": "Done. A change is durable.", "content": {media_type: {"schema": reply()}}},
            "default": {"description": "Refused. No task was changed.", "content": refusal},
        },
    });
    if let Some(body) = route.body {
        operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": body()}}});
    }
    operation
}
