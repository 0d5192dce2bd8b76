//! The code in a Markdown page.

pub struct Page<'a> {
    pub text: &'a str,
    /// The language and the text of each fenced block.
    pub blocks: Vec<(&'a str, &'a str)>,
    /// Inline code, each on one line.
    pub spans: Vec<String>,
}

impl<'a> Page<'a> {
    pub fn new(text: &'a str) -> Self {
        let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect();
        let paragraphs = text.split("```").step_by(2).flat_map(|prose| prose.split("\n\n"));
        let spans = paragraphs.flat_map(|paragraph| paragraph.split('`').skip(1).step_by(2));
        Self { text, blocks, spans: spans.map(|span| span.replace('\n', " ")).collect() }
    }
}
