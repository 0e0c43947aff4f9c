//! Columns are found by name, converted by their units, and never chosen by a guess.

use super::*;

#[test]
fn any_two_of_the_sizes_give_the_third() {
    for header in ["N,C,L", "D,Compute (PF-days),perplexity", "Model Size,total_gflops,eval/loss"] {
        let cells = |run: &Run| match &header[..1] {
            "N" => format!("{},{},{}\n", run.params, run.flops, run.loss),
            "D" => format!("{},{},{}\n", run.tokens, run.flops / 8.64e19, run.loss.exp()),
            _ => format!("{},{},{}\n", run.params, run.flops / 1e9, run.loss),
        };
        let table = read(format!("{header}\n{}", clean_runs().iter().map(cells).collect::<String>()));
        assert_eq!(table.runs.len(), 4);
        for (run, clean) in table.runs.iter().zip(clean_runs()) {
            let ratios = [run.params / clean.params, run.tokens / clean.tokens, run.loss / clean.loss];
            assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-12), "{header}: {run:?}");
        }
    }
    assert_refused("params,seen,loss\n1e8,1e9,3\n", &["has only params", "--tokens-col", "`seen`"]);
    assert_refused("params,tokens,score\n1e8,1e9,3\n", &["--loss-col", "`score`"]);
}

#[test]
fn two_losses_need_a_flag() {
    let text = with_columns("val loss|3.5|2.9|2.6|2.5");
    assert_refused(&text, &["`loss` and `val loss`", "--loss-col 'val loss'"]);
    assert_eq!(read_with(&text, &column(Role::Loss, "VAL_LOSS")).runs[0].loss, 3.5);
    assert_refused_with(&text, &column(Role::Loss, "los"), &["no column `los`", "`val loss`"]);

    assert_refused(
        with_columns("val_ppl|33|18|13|12").replacen("loss", "train_loss", 1),
        &["--loss-col val_ppl"],
    );

    let repeated = with_columns("loss|3.5|2.9|2.6|2.5");
    assert_refused(&repeated, &["the header repeats `loss`", "`loss.1`"]);
    assert_eq!(read_with(&repeated, &column(Role::Loss, "loss.1")).runs[0].loss, 3.5);

    assert_clean(with_columns("val_loss|3.412|2.805|2.519|2.433"));
    assert_clean(with_columns("ppl,loss_std,d,L|30,0.1,512,6|16,0.1,1024,24|12,0.1,2048,24|11,0.1,2048,24"));
}

#[test]
fn a_second_count_is_mentioned_or_refused() {
    let text = with_columns("params_no_embed|19M|302M|1.2B|1.2B");
    assert_warned(&read(&text), "`params` is used, and --params-col chooses another");
    assert_refused(text.replacen("params", "active_params", 1), &["could each be the params column"]);
}

#[test]
fn compute_far_from_6nd_names_its_unit() {
    let flops = |scale: f64| {
        let cells: Vec<_> = clean_runs().iter().map(|run| (run.flops * scale).to_string()).collect();
        with_columns(&format!("flops|{}", cells.join("|")))
    };
    assert_refused(flops(1e-9), &["GFLOPs", "--flops-col 'flops*1e9'", "--flops-col none"]);
    assert_refused(flops(1.0 / 8.64e19), &["PF-days"]);
    assert_refused(flops(1.0 / 6.0), &["--flops-col 'flops*6'"]);
    assert_warned(&read(flops(2.0)), "about 2 times");
    assert!(read(flops(1.2)).summary.warnings.is_empty());
    assert_eq!(read_with(flops(1e-9), &column(Role::Flops, "none")).runs, clean_runs());
    assert_eq!(read_with(flops(1e-9), &column(Role::Flops, "flops*1e9")).runs, clean_runs());
    assert_refused("params,flops,loss\n1e8,6e8,3\n", &["flops are in another unit", "'flops*1e9'"]);
}

#[test]
fn counts_in_the_wrong_unit_are_refused() {
    let millions = CLEAN.replace("0000000,", "0,").replacen("tokens", "tokens (M)", 1);
    assert_refused(&millions, &["too few", "--params-col 'params*1e6'"]);
    assert_eq!(read_with(&millions, &column(Role::Params, "params*1e6")).runs, clean_runs());
    assert_refused(CLEAN.replacen("params", "params (B)", 1), &["too many", "'params (B)*1'"]);
    let twice = read_with(CLEAN.replacen("params", "params (B)", 1), &column(Role::Params, "params (B)*1"));
    assert_eq!(twice.runs, clean_runs());
}

#[test]
fn large_counts_in_millions_show_in_the_ratio_and_the_epochs() {
    let tokens = read("params,tokens,loss\n1e8,2000,3.2\n1e9,20000,2.6\n7e9,140000,2.2\n");
    assert_warned(&tokens, "--tokens-col 'tokens*1e6'");
    let params = read("params,tokens,loss\n700,1.4e10,2.7\n7000,1.4e11,2.2\n70000,1.4e12,1.9\n");
    assert_warned(&params, "--params-col 'params*1e6'");
    assert_eq!((tokens.summary.warnings.len(), params.summary.warnings.len()), (1, 1));

    let billions = with_columns("unique_tokens|1.4|4|4|12");
    assert_refused(&billions, &["too few", "--unique-tokens-col 'unique_tokens*1e9'"]);
    let given = read_with(&billions, &column(Role::UniqueTokens, "unique_tokens*1e9"));
    assert_eq!(given.runs[3].unique_tokens, Some(12e9));
}

#[test]
fn rows_from_several_corpora_are_pointed_out() {
    for name in ["dataset", "data", "Mixture"] {
        assert_warned(
            &read(with_columns(&format!("{name}|web|web|code|web"))),
            &format!("--where {name}=web"),
        );
    }
}

#[test]
fn doubtful_losses_are_pointed_out() {
    assert_warned(&read("params,tokens,loss\n1e8,1e9,31.5\n1e9,1e10,17.2\n"), "--loss-col 'ln(loss)'");
    assert_warned(&read("N,D,L\n1e8,1e9,6\n1e9,1e10,12\n"), "only whole numbers");
    assert_warned(&read(CLEAN.replacen("loss", "train/loss", 1)), "training loss");
}

#[test]
fn batches_are_counted_in_tokens() {
    let batch = |cells: &str, options: &ReadOptions| {
        read_with(format!("params,loss,{cells}\n"), options).runs[0].batch.unwrap()
    };
    let search = ReadOptions { settings_vary: true, ..ReadOptions::default() };
    assert_warned(&read_with(with_columns("bs|8|8|8|16"), &search), "--batch-col 'bs*2048'");
    let default = &ReadOptions::default();
    assert_eq!(batch("tokens,batch_size,steps\n1e8,3,1e9,256,1907", default), 256.0 * 2048.0);
    assert_eq!(batch("tokens,bs,seq_len\n1e8,3,1e9,256,1024", default), 256.0 * 1024.0);
    assert_eq!(batch("tokens,batch,seq_len\n1e8,3,1e9,0.5M,1024", default), 5e5);
    assert_eq!(batch("tokens,bs\n1e8,3,1e9,2", &column(Role::Batch, "bs*64")), 128.0);
    assert_eq!(batch("bs,steps\n1e8,3,8,1000", &column(Role::Tokens, "steps * bs * 64")), 512.0);
}

#[test]
fn checkpoints_of_one_run_share_a_group() {
    let groups: Vec<_> =
        read(with_columns("run_name|a|b|a|a")).runs.into_iter().map(|run| run.group).collect();
    assert!(groups[2].is_some() && groups[2] == groups[3] && groups[0] != groups[2]);
    assert_clean(with_columns("name|a|b|c|d"));
}

#[test]
fn a_study_needs_no_flags() {
    let table = read(
        "run,params,tokens,flops,loss,status,seconds,train_loss,params_body,flops_exact,unique_tokens,vocab\n\
         a,900,4096,2e8,5.1,ok,1,5.2,300,9e8,4096,512\na,900,8192,4e8,,diverged,1,,300,9e8,8192,512\n",
    );
    assert_eq!((table.runs[0].loss, table.runs[0].flops, table.provenance.vocab), (5.1, 2e8, Some(512)));
    assert_eq!(table.summary.warnings, ["1 row left out: status is diverged (line 3)"]);
}
