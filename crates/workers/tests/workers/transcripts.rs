//! A transcript stays within its size, and a follower never sees a line twice.

use metacore_sandbox::Redactor;
use metacore_workers::{Line, LineKind, Transcript, read_transcript};

#[test]
fn a_follower_sees_each_line_once_while_the_oldest_are_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let transcript = Transcript::open(&path, 2_000, Redactor::default()).unwrap();
    let (mut seen, mut cursor) = (Vec::new(), 0);

    for number in 0..500 {
        transcript.write(Line::now(LineKind::Say, number.to_string()));
        let (lines, next) = read_transcript(&path, cursor).unwrap();
        seen.extend(lines.iter().map(|line| line.text.parse::<u32>().unwrap()));
        cursor = next;
        assert!(path.metadata().unwrap().len() <= 2_000);
    }

    assert_eq!(seen, Vec::from_iter(0..500));
    let (kept, _) = read_transcript(&path, 0).unwrap();
    assert_eq!((kept[0].kind, kept.last().unwrap().text.as_str()), (LineKind::Hub, "499"));
}

#[test]
fn a_line_torn_by_a_crash_costs_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    std::fs::write(&path, r#"{"at":1,"kind":"say","te"#).unwrap();

    Transcript::open(&path, 2_000, Redactor::default()).unwrap().write(Line::now(LineKind::Say, "next"));

    assert_eq!(read_transcript(&path, 0).unwrap().0.iter().map(|line| &line.text).collect::<Vec<_>>(), ["next"]);
}
