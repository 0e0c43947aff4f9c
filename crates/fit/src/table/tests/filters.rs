//! `--where`, `--best-per`, and the warning that suggests them.

use super::*;

pub(super) const RUNS: &str = "Name,data set,size (M),D,D/N,eval/loss,lr
run-a,c4,100,2e9,20,3.3,1e-3
run-b (debug),c4,100,2e9,20,3.2,3e-3
run-c,web text,100,2e9,20,3.4,1e-3
run-d,web text,1000,5e9,5,2.9,
";

fn filter(text: &str) -> ReadOptions {
    ReadOptions { filters: vec![text.into()], ..ReadOptions::default() }
}

/// The letters of the runs that the options keep.
#[track_caller]
fn kept(options: &ReadOptions) -> String {
    let letter = |run: &Run| {
        [(3.3, 'a'), (3.2, 'b'), (3.4, 'c'), (2.9, 'd')].iter().find(|row| row.0 == run.loss).unwrap().1
    };
    read_with(RUNS, options).runs.iter().map(letter).collect()
}

#[test]
fn conditions_compare_columns_ratios_and_substrings() {
    let cases = [
        ("loss < 3.3", "bd"),
        ("eval/loss<=3.3", "abd"),
        ("params >= 1B", "d"),
        ("size (M) = 100", "abc"),
        ("tokens/params == 20", "abc"),
        ("D/N != 20", "d"),
        ("C > 6 * 100M * 2,000,000,000", "d"),
        ("3 < loss < 3.35", "ab"),
        ("-loss > -3 + 1e-3", "d"),
        ("exp(ln(loss)) = 3.2", "b"),
        ("tokens > params * (1 + 9)", "abc"),
        ("data set=C4", "ab"),
        ("data_set != 'web text'", "ab"),
        ("`data set` == \"web text\"", "cd"),
        ("size (M) == '100'", "abc"),
        ("name != data_set", "abcd"),
        ("name = Name", "abcd"),
        ("name ~ DEBUG", "b"),
        ("Name !~ run-b", "acd"),
        ("name not contains '(debug)'", "acd"),
        ("name in (run-a, run-d)", "ad"),
        ("N not in [100M,200M]", "d"),
        ("name = run-a or name = run-c and loss < 3", "a"),
        ("(name=run-a||name=run-d)&&loss<3", "d"),
        ("data set=c4,loss<3.3", "b"),
        ("NOT (loss < 3 OR name ~ debug)", "ac"),
        ("lr < 2e-3 or params > 500M", "acd"),
    ];
    for (text, expected) in cases {
        assert_eq!(kept(&filter(text)), expected, "{text}");
    }
}

#[test]
fn a_row_that_cannot_be_tested_is_shown() {
    for text in ["lr < 2e-3", "not lr >= 2e-3"] {
        assert_eq!(kept(&filter(text)), "ac");
        assert_warned(
            &read_with(RUNS, &filter(text)),
            &format!("a number is missing for --where {text} (line 5)"),
        );
    }
}

#[test]
fn faulty_conditions_name_the_cause() {
    let deep = format!("{}loss < 3{}", "(".repeat(40), ")".repeat(40));
    let cases = [
        ("lose < 3", "no column `lose`"),
        ("loss", "expected a comparison"),
        ("", "expected a column or a number"),
        ("loss < ", "expected a column or a number at the end"),
        ("loss < 3 4", "at `4`"),
        ("(loss < 3", "expected `)`"),
        ("name < 3", "`Name` holds no numbers"),
        ("name = 'a", "quote is not closed"),
        ("params > 1,300", "may mean 1300 or 1.3"),
        ("params > 3X", "`3X` is not a finite number"),
        ("loss > 9", "4 rows left out: --where loss > 9"),
        (&deep, "more than 32 deep"),
    ];
    for (text, cause) in cases {
        assert_refused_with(RUNS, &filter(text), &[cause]);
    }
}

#[test]
fn best_per_keeps_the_lowest_loss_of_each_group() {
    let best_per = |names: &[&str]| ReadOptions {
        best_per: names.iter().map(ToString::to_string).collect(),
        ..ReadOptions::default()
    };
    assert_eq!(kept(&best_per(&["N", "D"])), "bd");
    assert_eq!(kept(&best_per(&["params", "data set"])), "bcd");
    assert_eq!(kept(&ReadOptions { filters: vec!["name !~ debug".into()], ..best_per(&["params"]) }), "ad");
    assert_refused_with(RUNS, &best_per(&["width"]), &["--best-per", "no column `width`"]);
}

#[test]
fn a_table_with_many_settings_is_told_so() {
    let table = read(RUNS);
    assert_warned(&table, "4 rows for 2 pairs, differing in `data set`; --best-per params,tokens");
    assert_warned(&table, "--where 'data set=c4'");
    let seeds = read("params,tokens,loss,seed\n1e8,1e9,3.1,0\n1e8,1e9,3.2,1\n2e8,1e9,2.9,0\n2e8,1e9,2.8,1\n");
    assert!(seeds.summary.warnings.is_empty());
}

#[test]
fn mixed_corpora_and_repeated_data_are_pointed_out() {
    assert_warned(&read(with_columns("Dataset|c4|c4|pile|pile")), "--where Dataset=c4 keeps one");
    let repeated = with_columns("epochs|1|1|2|4");
    assert_warned(&read(&repeated), "--unique-tokens-col tokens/epochs");
    let counted = read_with(&repeated, &column(Role::UniqueTokens, "tokens/epochs"));
    assert_eq!((counted.runs[3].unique_tokens, counted.summary.warnings.len()), (Some(1.3e10), 0));
}

#[test]
fn a_capital_letter_is_the_size_even_beside_its_lower_case() {
    assert_eq!(read_with(with_columns("d|512|1024|2048|2048"), &filter("D > 10B")).runs.len(), 2);
    assert_eq!(read_with(with_columns("d|512|1024|2048|2048"), &filter("d > 512")).runs.len(), 3);
}

#[test]
fn a_filter_that_changes_nothing_is_noted() {
    assert_eq!(
        read_with(RUNS, &filter("name != rnu-a")).summary.notes[0],
        "every row meets --where name != rnu-a"
    );
}
