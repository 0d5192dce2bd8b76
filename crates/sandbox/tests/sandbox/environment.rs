//! The variables and settings that a program starts with.

use metacore_sandbox::toolchain_env;

use crate::world::World;

#[test]
fn toolchain_variables_pass_and_tokens_and_output_folders_do_not() {
    let kept =
        "CARGO_REGISTRIES_CORP_INDEX GOPROXY LC_ALL PATH PIP_INDEX_URL RUSTUP_HOME https_proxy npm_config_registry";
    let dropped = "DEPLOY_SECRET SSH_AUTH_SOCK GIT_DIR CARGO_TARGET_DIR GOCACHE UV_CACHE_DIR UV_PROJECT_ENVIRONMENT \
        npm_config_cache npm_config__authToken CARGO_REGISTRY_TOKEN UV_PUBLISH_PASSWORD POETRY_PYPI_TOKEN_PYPI";

    let env = toolchain_env(format!("{kept} {dropped}").split_whitespace().map(|name| (name.into(), "x".into())));

    assert_eq!(env.into_keys().collect::<Vec<_>>().join(" "), kept);
}

#[tokio::test]
async fn search_paths_never_lead_into_the_users_checkout_or_the_workspace() {
    let mut world = World::new();
    let repo = world.root.join("repo").display().to_string();
    world.confinement.toolchain = [
        ("PATH".into(), format!(".:{repo}/bin:/usr/bin:/bin")),
        ("PYTHONPATH".into(), format!("{repo}:src")),
        ("VIRTUAL_ENV".into(), format!("{repo}/.venv")),
    ]
    .into();

    assert_eq!(world.output("echo $PATH $PYTHONPATH $VIRTUAL_ENV").await, "/usr/bin:/bin src\n");
}

#[tokio::test]
async fn registry_settings_arrive_without_credentials_or_shared_folders() {
    let world = World::new();
    world.file("user/.npmrc", "registry=https://npm.example/\n//npm.example/:_authToken=canary\ncache=/shared\n");
    world.file("user/.pip/pip.conf", "[global]\nindex-url = https://me:canary@pip.example/simple\n");
    world.file("user/.config/uv/uv.toml", "cache-dir = '/shared'\n[[index]]\nurl = 'https://me:canary@uv.example'\n");
    world.file("user/.config/go/env", "GOPROXY=https://go.example\nGOMODCACHE=/shared\n");
    world.file("user/.cargo/config.toml", "[registries.corp]\nindex = 'https://cargo.example'\ntoken = 'canary'\n");

    let seen = world.output("find ~ -type f -exec cat {} +").await;

    for host in ["npm", "pip", "uv", "go", "cargo"] {
        assert!(seen.contains(&format!("https://{host}.example")), "{seen}");
    }
    assert!(!seen.contains("canary") && !seen.contains("/shared"), "{seen}");
    assert!(world.sandbox().blame(&world.launch(""), "npm error code E401").unwrap().contains(".npmrc`"));
}

#[tokio::test]
async fn a_settings_file_that_the_operator_lists_keeps_its_credentials() {
    let mut world = World::new();
    world.file("user/.npmrc", "//npm.example/:_authToken=granted\n");
    world.options.read.push("~/.npmrc".into());

    assert!(world.output("cat ~/.npmrc").await.contains("granted"));
}

#[tokio::test]
async fn git_can_commit() {
    World::new().output("git init -q && git commit -q --allow-empty -m first").await;
}
