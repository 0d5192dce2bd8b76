//! A forge's deliveries, which a load balancer hands to any node.

use super::cluster::{Cluster, Process};
use super::{PLAIN, WRITE};
use crate::forge::fake::{Kind, Scene, TOKEN};
use crate::support::until;

#[test]
#[ignore = "interop"]
fn a_delivery_to_any_node_wakes_the_one_that_watches_the_forge() {
    const SECRET: &str = "a-dummy-hook-secret";
    let (cluster, scene) = (Cluster::new(&PLAIN), Scene::new(Kind::Gitlab, ""));
    let forge = format!(
        "forge = 'gitlab'\nforge_url = '{}'\nlabel = 'metacore'\npoll = '1h'\nwebhook_secret_env = 'HOOK'\n",
        scene.forge().page
    );
    let nodes = ["a", "b"].map(|name| {
        let mut hub = cluster.node(name, WRITE);
        hub.env.extend([("GITLAB_TOKEN".into(), TOKEN.into()), ("HOOK".into(), SECRET.into())]);
        cluster.configure(&hub, Some(&cluster.database.url()), &(forge.clone() + &cluster.worker(name, WRITE)));
        Process::of(&hub);
        hub
    });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = metacore_http::http_client().no_proxy().pool_max_idle_per_host(0).build().unwrap();

    // A node that has just taken the watch over looks once by itself, so each gets two deliveries.
    for hub in nodes.iter().chain(&nodes) {
        let issue = scene.forge().open_issue("visitor", "Help", "");
        scene.forge().label(issue, "visitor", "metacore");
        let url = format!("{}/v1/webhooks/service", hub.json(&["status"])["url"].as_str().unwrap());
        let delivery = client.post(url).header("X-Gitlab-Token", SECRET).body("{}");

        assert_eq!(runtime.block_on(async { delivery.send().await }).unwrap().status(), 202);

        until(|| scene.forge().items[&issue].labels.is_empty());
        assert_eq!(scene.headlines(issue), ["No work was started"]);
    }
}
