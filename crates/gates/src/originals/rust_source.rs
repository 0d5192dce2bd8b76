//! Finds the tests, the test-only items and the doc tests in a Rust source file.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{AttrStyle, Attribute, Expr, ExprLit, ImplItem, Item, Lit, Meta, Token, TraitItem};

/// The parser recurses, at worst once for each token of a statement. Running out of stack would end the hub.
const MOST_NESTING: usize = 4096;
const STACK_BYTES: usize = 256 << 20;

/// An item that exists only for tests.
#[derive(Debug)]
pub struct TestItem {
    /// The module or `impl` that holds it.
    pub container: String,
    /// Its identifier, or all its tokens where it has none.
    pub name: String,
    pub range: Range<usize>,
    pub tokens: String,
    pub is_import: bool,
    pub has_tests: bool,
    /// The items of an inline module.
    pub children: Vec<TestItem>,
}

#[derive(Debug)]
pub struct Doc {
    /// The item's name, after its type's if it is a method.
    pub item: String,
    pub ranges: Vec<Range<usize>>,
    pub examples: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Source {
    pub text: String,
    pub tests: Vec<TestItem>,
    pub docs: Vec<Doc>,
    /// The names of the other items.
    pub code: HashSet<String>,
    /// Where an item can be added to each container.
    pub ends: HashMap<String, usize>,
    /// It has `#![cfg(test)]`.
    pub is_all_tests: bool,
}

impl Source {
    /// `None` for text that does not parse.
    pub fn parse(text: &str) -> Option<Self> {
        let parse = || {
            // The parser skips these, and its positions would be off by their length.
            let text = text.trim_start_matches('\u{feff}');
            let shebang = text.starts_with("#!/").then(|| text.find('\n')).flatten();
            let text = &text[shebang.unwrap_or(0)..];
            let tokens = text.parse::<TokenStream>().ok().filter(is_shallow)?;
            let file: syn::File = syn::parse2(tokens).ok()?;
            let mut source = Self { text: text.into(), is_all_tests: is_for_tests(&file.attrs), ..Self::default() };
            source.add_docs("!".into(), &file.attrs);
            source.add_items("", &file.items, text.len());
            Some(source)
        };
        // A thread of its own also frees the parser's table of positions, which is kept per thread.
        std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse).ok()?.join().ok()?
        })
    }

    /// Whether it has `#[cfg(test)] mod NAME;`.
    pub fn declares_test_module(&self, name: &str) -> bool {
        self.tests.iter().any(|item| item.name == format!("mod {name}")) && !self.code.contains(&format!("mod {name}"))
    }

    fn add_items(&mut self, container: &str, items: &[Item], end: usize) {
        self.ends.insert(container.into(), end);
        for item in items {
            let (attributes, name) = describe(item);
            let is_test_macro = matches!(item, Item::Macro(call) if mentions_a_test(&call.mac.tokens.to_string()));
            if is_for_tests(attributes) || is_test_macro {
                self.tests.push(test_item(container, item));
                continue;
            }
            self.add_docs(name.clone(), attributes);
            match item {
                Item::Mod(syn::ItemMod { content: Some((brace, items)), .. }) => {
                    self.add_items(&format!("{container}{name}::"), items, brace.span.close().byte_range().start);
                }
                Item::Impl(block) => self.add_methods(format!("{container}{name}::"), &name, block),
                Item::Trait(block) => {
                    for member in &block.items {
                        if let TraitItem::Fn(method) = member {
                            self.add_docs(format!("{name}::{}", method.sig.ident), &method.attrs);
                        }
                    }
                }
                _ => {}
            }
            if !matches!(item, Item::Use(_)) {
                self.code.insert(name);
            }
        }
    }

    fn add_methods(&mut self, container: String, owner: &str, block: &syn::ItemImpl) {
        for member in &block.items {
            let (attributes, name) = match member {
                ImplItem::Fn(method) => (&method.attrs, format!("{owner}::{}", method.sig.ident)),
                ImplItem::Const(constant) => (&constant.attrs, format!("{owner}::{}", constant.ident)),
                _ => continue,
            };
            if is_for_tests(attributes) {
                self.tests.push(TestItem::new(&container, name, member));
            } else {
                self.add_docs(name.clone(), attributes);
                self.code.insert(name);
            }
        }
        self.ends.entry(container).or_insert(block.brace_token.span.close().byte_range().start);
    }

    fn add_docs(&mut self, item: String, attributes: &[Attribute]) {
        for (inner, item) in [(true, format!("{item}!")), (false, item)] {
            let (mut ranges, mut text) = (Vec::new(), String::new());
            for attribute in attributes.iter().filter(|it| matches!(it.style, AttrStyle::Inner(_)) == inner) {
                if let Meta::NameValue(pair) = &attribute.meta
                    && let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &pair.value
                    && pair.path.is_ident("doc")
                {
                    ranges.push(attribute.span().byte_range());
                    text += &(line.value() + "\n");
                }
            }
            if !ranges.is_empty() {
                self.docs.push(Doc { item, ranges, examples: examples(&text) });
            }
        }
    }
}

impl TestItem {
    fn new(container: &str, name: String, item: &impl ToTokens) -> Self {
        let tokens = item.to_token_stream().to_string();
        let (container, range, has_tests) = (container.into(), item.span().byte_range(), mentions_a_test(&tokens));
        Self { container, name, range, tokens, is_import: false, has_tests, children: Vec::new() }
    }
}

fn test_item(container: &str, item: &Item) -> TestItem {
    let children = match item {
        Item::Mod(syn::ItemMod { content: Some((_, items)), .. }) => items.as_slice(),
        _ => &[],
    };
    TestItem {
        is_import: matches!(item, Item::Use(_)),
        children: children.iter().map(|child| test_item("", child)).collect(),
        ..TestItem::new(container, describe(item).1, item)
    }
}

/// An item's attributes, and a name that tells it from its neighbours.
fn describe(item: &Item) -> (&[Attribute], String) {
    let tokens = |part: &dyn ToTokens| part.to_token_stream().to_string();
    match item {
        Item::Const(it) => (&it.attrs, it.ident.to_string()),
        Item::Enum(it) => (&it.attrs, it.ident.to_string()),
        Item::ExternCrate(it) => (&it.attrs, format!("crate {}", it.ident)),
        Item::Fn(it) => (&it.attrs, it.sig.ident.to_string()),
        Item::Impl(it) => {
            let of = it.trait_.as_ref().map_or_default(|(path, _)| tokens(path));
            (&it.attrs, format!("impl {of} for {}", tokens(&it.self_ty)))
        }
        Item::Macro(it) => (&it.attrs, format!("{}! {}", tokens(&it.mac.path), tokens(&it.ident))),
        Item::Mod(it) => (&it.attrs, format!("mod {}", it.ident)),
        Item::Static(it) => (&it.attrs, it.ident.to_string()),
        Item::Struct(it) => (&it.attrs, it.ident.to_string()),
        Item::Trait(it) => (&it.attrs, it.ident.to_string()),
        Item::Type(it) => (&it.attrs, it.ident.to_string()),
        Item::Union(it) => (&it.attrs, it.ident.to_string()),
        Item::Use(it) => (&it.attrs, format!("use {}", tokens(&it.tree))),
        other => (&[], tokens(other)),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        match attribute.path().segments.last().map(|it| it.ident.to_string()).as_deref() {
            Some("cfg") => attribute.parse_args().is_ok_and(|condition| needs_test(&condition)),
            Some("test" | "rstest" | "test_case" | "quickcheck" | "proptest" | "wasm_bindgen_test") => true,
            _ => false,
        }
    })
}

/// Whether a `cfg` condition holds only in a test build.
fn needs_test(condition: &Meta) -> bool {
    let Meta::List(list) = condition else { return ["test", "doctest"].iter().any(|it| condition.path().is_ident(it)) };
    let Ok(parts) = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated) else { return false };
    list.path.is_ident("all") && parts.iter().any(needs_test)
        || list.path.is_ident("any") && !parts.is_empty() && parts.iter().all(needs_test)
}

fn mentions_a_test(tokens: &str) -> bool {
    ["# [test]", ":: test]", ":: test (", "# [rstest", "# [test_case"].iter().any(|mark| tokens.contains(mark))
}

/// Each block of code in Markdown, without white space.
pub fn examples(doc: &str) -> Vec<String> {
    let (mut blocks, mut fenced) = (Vec::<String>::new(), false);
    for line in doc.lines() {
        let is_fence = line.contains("```") || line.contains("~~~");
        let words = line.split_whitespace().collect::<String>();
        match blocks.last_mut() {
            Some(block) if fenced => *block += &words,
            _ if is_fence || line.starts_with("    ") => blocks.push(words),
            _ => {}
        }
        fenced ^= is_fence;
    }
    blocks
}

/// Whether no statement, with those around it, has more than [`MOST_NESTING`] tokens that could nest.
fn is_shallow(tokens: &TokenStream) -> bool {
    let mut pending = vec![(tokens.clone(), 0)];
    while let Some((tokens, outer)) = pending.pop() {
        // After `<` or `|` a comma may be inside brackets that are no token group.
        let (mut depth, mut in_brackets, mut previous) = (outer, false, ' ');
        for token in tokens {
            let mark = match &token {
                TokenTree::Punct(punct) => punct.as_char(),
                TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => '}',
                TokenTree::Ident(word) if word != "else" && word != "as" && word != "in" => 'a',
                _ => ' ',
            };
            match (previous, mark) {
                (_, ';') | ('=', '>') | ('}', 'a' | '#') => (depth, in_brackets) = (outer, false),
                (_, ',') if !in_brackets => depth = outer,
                (_, '#') | ('#', ' ') => {}
                ('#', '!') => continue,
                _ => (depth, in_brackets) = (depth + 1, in_brackets || matches!(mark, '<' | '|')),
            }
            if depth > MOST_NESTING {
                return false;
            } else if let TokenTree::Group(group) = token {
                pending.push((group.stream(), depth + 1));
            }
            previous = mark;
        }
    }
    true
}
