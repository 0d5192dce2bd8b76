//! The console behind a load balancer: any node takes the session and shows every page.

use super::cluster::{Cluster, Process, settled, submit};
use super::{PLAIN, WRITE, assert_says};
use crate::support::{Done, Hub, finish, held, text};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_link_of_one_node_is_spent_once_on_any_and_each_shows_the_others_work() {
    let cluster = Cluster::new(&PLAIN);
    let (a, b) = (cluster.node("a", &format!("echo hello; {WRITE}")), cluster.node("b", "exit 1"));
    for config in [&a, &b].map(|node| node.home.join("config.toml")) {
        let settings = std::fs::read_to_string(&config).unwrap();
        std::fs::write(config, format!("public_url = \"http://hub.example.com\"\n{settings}")).unwrap();
    }
    assert_eq!(held(&settled(&a, &submit(&a, "Write a poem", &["--hitl"]))), "hitl");
    std::fs::copy(a.home.join("secret"), b.home.join("secret")).unwrap();
    Process::of(&b);
    let jar = text(&a.out.join("cookies"));
    let get = |node: &Hub, path: &str, key: &str| -> Done {
        let url = format!("{}{path}", node.json(&["status"])["url"].as_str().unwrap());
        let key = format!("Metacore-Console-Key: {key}");
        finish(node.command("curl", &["--silent", "--header", &key, "--cookie", &jar, "--cookie-jar", &jar, &url]), "")
    };
    let link = a.cli(&["open", "--print"]).stdout;
    let link = link[link.find("/sign-in").unwrap()..].trim();

    let signed_in = get(&b, link, "");
    assert_says(&signed_in, 0, &["Signed in</h1>"]);
    let key = signed_in.stdout.split("data-key=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_says(&get(&a, link, ""), 0, &["used already"]);

    for node in [&a, &b] {
        assert_says(&get(node, "/", key), 0, &["Write a poem", "hitl"]);
        assert_says(&get(node, "/tasks?q=write+po&repo=service", key), 0, &["Write a poem"]);
        assert_says(&get(node, "/tasks/t1", key), 0, &["<ins>by a</ins>", ">hello</div>", "got dispatch t1.1"]);
    }
}
