//! A real PostgreSQL of the test's own, from the programs on `PATH`.

#![allow(dead_code, reason = "each test target uses its own part")]

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

pub const PASSWORD: &str = "correct-horse";

pub struct Server {
    folder: tempfile::TempDir,
    pub port: u16,
}

impl Server {
    /// It listens on loopback only, and asks for a password.
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
        std::fs::write(server.path("password"), PASSWORD).unwrap();
        server.run(
            "initdb",
            &[
                "--no-sync",
                "--username=hub",
                "--auth=scram-sha-256",
                "--pwfile=password",
                "--encoding=UTF8",
                "--no-locale",
            ],
        );
        server.configure(&format!("port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''"));
        server.resume();
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// It takes effect at the next start.
    pub fn configure(&self, lines: &str) {
        let file = self.path("data/postgresql.conf");
        std::fs::write(&file, format!("{}\n{lines}\n", std::fs::read_to_string(&file).unwrap())).unwrap();
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://hub:{PASSWORD}@127.0.0.1:{port}/postgres")
    }

    pub fn sql(&self, statement: &str) -> String {
        self.run("psql", &["--no-psqlrc", "--no-align", "--tuples-only", "--command", statement, &self.url()])
    }

    /// With no goodbye and no checkpoint, as in a crash.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["start", "--log=log"]);
    }

    fn command(&self, program: &str) -> Command {
        // It refuses to run as root, so root gives it another name for itself.
        let is_root = self.folder.path().metadata().unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "unshare" } else { "env" });
        command.args(["--map-user=1", "--map-group=1"].iter().filter(|_| is_root)).arg(program);
        command.current_dir(&self.folder).env("PGDATA", self.path("data"));
        command
    }

    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        let log = std::fs::read_to_string(self.path("log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {}\n{log}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}
