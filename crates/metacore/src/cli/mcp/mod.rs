//! The MCP server, on stdio and on the daemon's `/mcp`. It is a client of the HTTP interface, and never the operator.

mod tools;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::request::Parts;
use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_engine::{Engine, Error, Result, dispatch_of};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use super::client::Client;
use super::daemon::VERSION;
use super::output::note;

const PROGRESS_PACE: Duration = Duration::from_secs(3);

const INSTRUCTIONS: &str = "MetaCore Hub runs coding agents on a git repository, measures their work itself, and \
    merges only what it has tested. No tool approves: a held task that needs approval waits for a person.";

enum Server {
    /// It finds the hub as any command does, and only when a tool is called.
    Stdio,
    /// It calls the daemon that it is part of, with each request's own token.
    Http { url: String },
}

pub async fn serve_stdio() -> Result<()> {
    if std::io::stdin().is_terminal() {
        note("this is for an MCP client to start, as in: claude mcp add metacore -- metacore mcp");
    }
    match Server::Stdio.serve(rmcp::transport::stdio()).await {
        Ok(running) => _ = running.waiting().await?,
        // Closing the input is how a client ends a server, before its first request too.
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(Error::unavailable(error)),
    }
    Ok(())
}

pub fn router(engine: Engine, url: String) -> Router {
    let config = StreamableHttpServerConfig::default()
        // The server's front door checks them, and knows `public_url`.
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
    let server = move || Ok(Server::Http { url: url.clone() });
    let service = StreamableHttpService::new(server, Arc::new(NeverSessionManager::default()), config);
    metacore_server::guarded(Router::new().route_service("/mcp", service), engine)
}

impl Server {
    fn token(&self, context: &RequestContext<RoleServer>) -> Option<String> {
        match self {
            Self::Stdio => std::env::var("METACORE_TOKEN").ok(),
            Self::Http { .. } => {
                metacore_server::bearer(&context.extensions.get::<Parts>()?.headers).map(str::to_owned)
            }
        }
    }

    async fn session(&self, context: &RequestContext<RoleServer>) -> Result<tools::Session> {
        let token = self.token(context);
        let dispatch = token.as_deref().and_then(dispatch_of);
        let client = match self {
            Self::Stdio => Client::connect().await?,
            Self::Http { url } => Client::new(url, token.unwrap_or_default())?,
        };
        Ok(tools::Session { client: client.never_the_operator(), dispatch, has_cwd: matches!(self, Self::Stdio) })
    }
}

/// A gate may run for longer than a client waits in silence.
async fn show_life(context: &RequestContext<RoleServer>) -> ! {
    let Some(token) = context.meta.get_progress_token() else { std::future::pending().await };
    let began = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_PACE).await;
        let progress = ProgressNotificationParam::new(token.clone(), began.elapsed().as_secs_f64().floor());
        _ = context.peer.notify_progress(progress).await;
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        config.with_server_info(Implementation::new("metacore", VERSION)).with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let is_worker = self.token(&context).as_deref().and_then(dispatch_of).is_some();
        Ok(ListToolsResult::with_all_items(tools::list(is_worker)))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !tools::list(false).iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None));
        }
        let called =
            async { self.session(&context).await?.call(&request.name, request.arguments.unwrap_or_default()).await };
        let result = tokio::select! {
            result = called => result,
            never = show_life(&context) => never,
            () = context.ct.cancelled() => Err(Error::unavailable("the call was cancelled")),
        };
        // A refusal is a result, so that the model reads its cause and its hint.
        Ok(result.unwrap_or_else(|error| CallToolResult::error(vec![ContentBlock::text(error.in_full())])).into())
    }
}
