//! Getting onto PostgreSQL: a migration, TLS, and stores that must be refused.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::cluster::{Cluster, PASSWORD, assert_verified, settled, submit};
use super::{PLAIN, WRITE, assert_says};
use crate::support::{assert_merged, held, text};

/// A new authority's certificate, and a certificate and key from it for 127.0.0.1.
pub fn certify(folder: &Path) -> [PathBuf; 3] {
    let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
        $new -subj /CN=authority -keyout authority.key -out authority.pem
        $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    ["authority.pem", "server.pem", "server.key"].map(|name| folder.join(name))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_hub_moves_from_sqlite_whole_and_another_node_finishes_its_work() {
    let cluster = Cluster::new(&PLAIN);
    let (a, b, url) = (cluster.node("a", WRITE), cluster.node("b", WRITE), cluster.database.url());
    cluster.configure(&a, None, &cluster.worker("a", WRITE));
    assert_merged(&settled(&a, &submit(&a, "First of all", &[])));
    let task = submit(&a, "Second", &["--hitl"]);
    assert_eq!(held(&settled(&a, &task)), "hitl");
    assert_says(&a.pipe(&["event"], "{}"), 1, &[]);
    let seen = || ["audit export", "dlq list --json"].map(|line| a.cli(&line.split(' ').collect::<Vec<_>>()).stdout);
    let [log, letters] = seen();

    assert_says(&a.cli(&["store", "migrate", &url]), 1, &["metacore stop"]);
    assert_says(&a.cli(&["stop"]), 0, &[]);
    assert_says(&a.cli(&["store", "migrate", &url]), 0, &[&format!("Moved {} entries", log.lines().count())]);

    assert!(seen()[0].starts_with(&log) && seen()[1] == letters && !a.home.join("hub.db").exists());
    assert_says(&a.pipe(&["event"], "{}"), 1, &[]);
    assert_eq!(a.json(&["dlq", "list"])[1]["id"], "d2");
    assert_eq!(a.json(&["list", "--search", "of al", "--repo", "service"])[0]["id"], "t1");
    assert_says(&a.cli(&["stop"]), 0, &[]);
    assert_says(&b.cli(&["approve", &task]), 0, &[]);
    assert_merged(&settled(&b, &task));
    assert_verified(&b, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn neither_of_two_hubs_is_lost_by_naming_the_other_ones_store() {
    let cluster = Cluster::new(&PLAIN);
    let (a, b) = (cluster.node("a", WRITE), cluster.node("b", WRITE));
    submit(&b, "On PostgreSQL", &["--worker", "external"]);
    cluster.configure(&a, None, "");
    submit(&a, "On SQLite", &["--worker", "external"]);
    assert_says(&a.cli(&["stop"]), 0, &[]);

    cluster.configure(&a, Some(&cluster.database.url()), "");
    assert_says(&a.cli(&["list"]), 1, &["hub.db", "metacore store migrate"]);
    assert_says(&a.cli(&["store", "migrate"]), 1, &["holds a hub already", "empty database"]);

    cluster.configure(&a, None, "");
    assert_says(&a.cli(&["list"]), 0, &["On SQLite"]);
    assert_says(&b.cli(&["list"]), 0, &["On PostgreSQL"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_servers_certificate_and_password_are_checked() {
    let cluster = Cluster::new(&PLAIN);
    let (database, mut a) = (&cluster.database, cluster.node("a", WRITE));
    let [authority, certificate, key] = certify(&database.path(""));
    database.configure(&format!(
        "ssl = on\nssl_cert_file = '{}'\nssl_key_file = '{}'",
        certificate.display(),
        key.display()
    ));
    database.crash();
    database.resume();
    let trusting = format!("{}?sslmode=verify-full&sslrootcert={}", database.url(), authority.display());

    for (url, cause) in [
        (format!("{}?sslmode=require", database.url()), "certificate"),
        (trusting.replace("127.0.0.1", "localhost"), "not valid for name"),
        (trusting.replace(PASSWORD, "wrong-secret"), "password authentication failed"),
    ] {
        cluster.configure(&a, Some(&url), "");
        let refused = a.cli(&["list"]);
        assert_says(&refused, 1, &[cause, "check `store`"]);
        assert!(!refused.stderr.contains("wrong-secret") && !refused.stderr.contains(PASSWORD));
    }

    cluster.configure(&a, Some(&trusting.replace(&format!(":{PASSWORD}"), "")), &cluster.worker("a", "env >env.txt"));
    a.env.insert("PGPASSWORD".into(), PASSWORD.into());
    assert_merged(&settled(&a, &submit(&a, "Write", &[])));
    assert!(!cluster.git(&["show", "main:env.txt"]).contains(PASSWORD));
    let sessions =
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'metacore'";
    assert_eq!(database.sql(sessions), "t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_runs_while_the_server_would_let_an_agent_in() {
    let cluster = Cluster::new(&PLAIN);
    let a = cluster.node("a", &format!(r#": >"$OUT/ran"; {WRITE}"#));
    let admit_by = |method: &str| {
        a.cli(&["stop"]);
        std::fs::write(cluster.database.path("data/pg_hba.conf"), format!("host all all 127.0.0.1/32 {method}\n"))
            .unwrap();
        cluster.database.crash();
        cluster.database.resume();
    };
    admit_by("trust");

    assert_says(&a.cli(&["doctor"]), 1, &["no password", "scram-sha-256"]);
    let task = submit(&a, "Write", &[]);
    assert_says(&a.cli(&["wait", &task]), 3, &["no password", "scram-sha-256"]);
    assert!(!cluster.origin.out.join("ran").exists());

    admit_by("scram-sha-256");
    assert_says(&a.cli(&["retry", &task]), 0, &[]);
    assert_merged(&settled(&a, &task));
    assert!(!std::fs::read_to_string(cluster.database.path("log")).unwrap().contains("authentication failed"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_an_older_dump_what_has_merged_since_does_not_merge_again() {
    let cluster = Cluster::new(&PLAIN);
    let (a, database) = (cluster.node("a", WRITE), &cluster.database);
    let backup = text(&cluster.origin.user.join("hub.tar"));
    let task = submit(&a, "Write", &["--hitl"]);
    assert_eq!(held(&settled(&a, &task)), "hitl");
    assert_says(&a.cli(&["backup", &backup]), 0, &["pg_dump"]);
    database.run("pg_dump", &["--format=custom", "--file=dump", &database.url()]);
    assert_says(&a.cli(&["approve", &task]), 0, &[]);
    assert_merged(&settled(&a, &task));
    assert_merged(&settled(&a, &submit(&a, "Later", &[])));
    assert_says(&a.cli(&["stop"]), 0, &[]);

    database.sql("DROP SCHEMA metacore CASCADE");
    assert_says(&a.cli(&["restore", &backup, "--replace"]), 0, &["pg_restore"]);
    database.run("pg_restore", &["--exit-on-error", "--dbname", &database.url(), "dump"]);
    assert_says(&a.cli(&["restore", &backup, "--replace"]), 0, &["merged after the backup: t1"]);

    assert_eq!(a.json(&["show", &task])["state"], "CANCELLED");
    assert_merged(&settled(&a, &submit(&a, "Afterwards", &[])));
    assert_eq!(cluster.merged(), ["t1", "t2", "t3"]);
    assert_says(&a.cli(&["audit", "verify", "--allow-lost"]), 0, &[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_every_format_opens_whole_and_goes_on() {
    for format in 1..=metacore_store::POSTGRES_FORMAT {
        let cluster = Cluster::new(&PLAIN);
        let dump = format!("--file={}/tests/stores/postgres-{format}.sql", env!("CARGO_MANIFEST_DIR"));
        cluster.database.run("psql", &["--no-psqlrc", "--set=ON_ERROR_STOP=1", &dump, &cluster.database.url()]);
        let a = cluster.node("a", WRITE);

        let states: Vec<_> =
            a.json(&["list", "--all"]).as_array().unwrap().iter().map(|task| task["state"].clone()).collect();
        assert_eq!(states, ["MERGED", "HUMAN_REQUIRED", "HUMAN_REQUIRED", "CANCELLED", "DISPATCHED"]);
        assert_eq!(a.json(&["dlq", "list"]).as_array().unwrap().len(), 1);
        assert_merged(&settled(&a, &submit(&a, "Write", &[])));
        assert_eq!(cluster.merged(), ["t6"]);
        assert_verified(&a, 1);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_edited_entry_is_named_and_a_newer_store_is_refused_untouched() {
    let cluster = Cluster::new(&PLAIN);
    let a = cluster.node("a", WRITE);
    assert_merged(&settled(&a, &submit(&a, "Write", &[])));
    cluster.database.sql("UPDATE metacore.log SET entry = entry || ' ' WHERE seq = 3");
    assert_says(&a.cli(&["audit", "verify"]), 1, &["entry 3"]);
    assert_says(&a.cli(&["stop"]), 0, &[]);

    cluster.database.sql("UPDATE metacore.head SET format = 99");
    let before = cluster.database.sql("SELECT * FROM metacore.head");

    assert_says(&a.cli(&["list"]), 1, &["format 99", "upgrade"]);
    assert_eq!(cluster.database.sql("SELECT * FROM metacore.head"), before);
}
