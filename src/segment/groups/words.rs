//! The words that tell a group's texts from the others.
//!
//! A word counts once in a text. It tells by how unlikely its share of the group's texts would be at its share of all
//! others': the Poisson deviance. Unlike class-based TF-IDF, that is nothing for a word that is common everywhere, so
//! no language needs a list of stop words.

use std::collections::{HashMap, HashSet};

use unicode_segmentation::UnicodeSegmentation;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The words given for a group.
const TELLING_WORDS: usize = 10;

/// The words of all texts together, and the most of one, which are its first.
const MAX_ALL_WORDS: usize = 1 << 19;
const MAX_TEXT_WORDS: usize = 256;

/// The most distinct words. Half a million words of prose have under half as many.
const MAX_VOCABULARY: usize = 1 << 17;

/// A longer word is an address or a digest.
const MAX_WORD_BYTES: usize = 48;

/// A word of one text says nothing of its group, unless that has no more than this many.
const MAX_SINGLE_TEXTS: usize = 2;

/// A telling word is at least this many times as common in the group as outside it.
const MIN_RATIO: f64 = 1.5;

/// The words of the sampled texts of each leaf.
pub struct WordCounts {
    vocabulary: HashMap<Box<str>, u32>,
    leaves: Vec<LeafWords>,
    text_words: usize,
    /// The hashes of the texts so far. One that is repeated in a leaf counts once.
    seen: HashSet<u64>,
}

#[derive(Default)]
struct LeafWords {
    rows: u64,
    texts: usize,
    /// The distinct words of each text, one text after another.
    words: Vec<u32>,
}

pub struct Ranking {
    words: Vec<Box<str>>,
    /// For each word, the rows of the table that have it.
    totals: Vec<f64>,
    rows: f64,
    texts: f64,
    leaves: Vec<LeafWords>,
}

/// In lower case, without numbers and lone Latin letters.
fn words(text: &str) -> impl Iterator<Item = String> {
    let is_word =
        |word: &&str| (2..=MAX_WORD_BYTES).contains(&word.len()) && word.chars().any(char::is_alphabetic);
    text.unicode_words().filter(is_word).map(str::to_lowercase)
}

impl LeafWords {
    /// The rows that each text stands for.
    fn weight(&self) -> f64 {
        self.rows as f64 / self.texts as f64
    }
}

impl WordCounts {
    /// The most bytes that the words of that many texts take.
    pub fn bytes(texts: usize) -> usize {
        let words = MAX_ALL_WORDS.min(MAX_TEXT_WORDS * texts);
        32 * texts + 8 * words + 128 * words.min(MAX_VOCABULARY)
    }

    /// For that many `texts`, of leaves that have `sizes` rows.
    pub fn new(sizes: Vec<u64>, texts: usize) -> Self {
        Self {
            vocabulary: HashMap::new(),
            seen: HashSet::new(),
            leaves: sizes.into_iter().map(|rows| LeafWords { rows, ..LeafWords::default() }).collect(),
            text_words: (MAX_ALL_WORDS / texts.max(1)).min(MAX_TEXT_WORDS),
        }
    }

    pub fn add(&mut self, leaf: usize, text: &str) {
        if !self.seen.insert(xxh3_64_with_seed(text.as_bytes(), leaf as u64)) {
            return;
        }
        let mut numbers = Vec::new();
        for word in words(text).take(self.text_words) {
            let next = self.vocabulary.len();
            numbers.extend(match next < MAX_VOCABULARY {
                true => Some(*self.vocabulary.entry(word.into()).or_insert(next as u32)),
                false => self.vocabulary.get(word.as_str()).copied(),
            });
        }
        numbers.sort_unstable();
        numbers.dedup();
        self.leaves[leaf].texts += 1;
        self.leaves[leaf].words.extend(numbers);
    }

    pub fn ranking(self) -> Ranking {
        let mut words = vec![Box::default(); self.vocabulary.len()];
        self.vocabulary.into_iter().for_each(|(word, number)| words[number as usize] = word);
        let mut totals = vec![0.0; words.len()];
        for leaf in &self.leaves {
            leaf.words.iter().for_each(|&word| totals[word as usize] += leaf.weight());
        }
        let sampled = || self.leaves.iter().filter(|leaf| leaf.texts > 0);
        let rows = sampled().map(|leaf| leaf.rows as f64).sum();
        let texts = sampled().map(|leaf| leaf.texts as f64).sum();
        Ranking { words, totals, rows, texts, leaves: self.leaves }
    }
}

impl Ranking {
    /// The words of the group that has these leaves, the most telling first.
    pub fn telling(&self, leaves: &[usize]) -> Vec<String> {
        let leaves = || leaves.iter().map(|&leaf| &self.leaves[leaf]).filter(|leaf| leaf.texts > 0);
        let rows: f64 = leaves().map(|leaf| leaf.rows as f64).sum();
        let min_texts = if leaves().map(|leaf| leaf.texts).sum::<usize>() > MAX_SINGLE_TEXTS { 2 } else { 1 };
        let mut counts = HashMap::<u32, (usize, f64)>::new();
        for leaf in leaves() {
            for &word in &leaf.words {
                let (texts, rows) = counts.entry(word).or_default();
                *texts += 1;
                *rows += leaf.weight();
            }
        }
        let score = |(word, (texts, own)): (u32, (usize, f64))| {
            let inside = own / rows;
            // Half a text more, so that a word of no other group is not infinitely telling.
            let outside = (self.totals[word as usize] - own) / (self.rows - rows).max(1.0) + 0.5 / self.texts;
            let deviance = inside * (inside / outside).ln() - (inside - outside);
            (texts >= min_texts && inside > MIN_RATIO * outside)
                .then(|| (deviance, &*self.words[word as usize]))
        };
        let mut scored: Vec<(f64, &str)> = counts.into_iter().filter_map(score).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        scored.into_iter().take(TELLING_WORDS).map(|(_, word)| word.to_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_of_any_script() {
        let found: Vec<String> = words("Don't pay 12.50 for a Node.js «ГРИБ», <b>猫</b>").collect();
        assert_eq!(found, ["don't", "pay", "for", "node.js", "гриб", "猫"]);
    }

    #[test]
    fn a_word_tells_if_it_is_common_in_the_group_and_rare_outside() {
        let mut counts = WordCounts::new(vec![1000, 50, 7], 100);
        for text in 0..50 {
            let fruit = if text % 2 == 0 { "pear pear pear pear" } else { "plum" };
            counts.add(
                0,
                &format!("How to peel the apple {} once{text}", if text % 5 == 0 { "plum" } else { "" }),
            );
            counts.add(1, &format!("how to peel the {fruit} Tart {text}"));
            counts.add(1, "Buy now");
        }
        let ranking = counts.ranking();
        assert_eq!(ranking.telling(&[0]), ["apple"]);
        assert_eq!(ranking.telling(&[1, 2]), ["tart", "pear", "plum"]);
        assert!(ranking.telling(&[2]).is_empty());
    }
}
