# The De-En outputs released with Li et al. (2024), and WMT21 submissions. Nothing is trained.
name: published-de-en
preset: classic
source: de
target: en
tests:
  wmt21: {source: $NATLAB_DATA/wmt21-de-en/test.de, target: $NATLAB_DATA/wmt21-de-en/test.ref-a.en}
  # No sources or references were released for these, so they get repetition and health alone.
  it: {}
  koran: {}
  law: {}
  medical: {}
  subtitles: {}
domains: [it, koran, law, medical, subtitles]
noise: {kinds: [delete, replace, swap]}  # the released outputs come from the authors' own noise
metrics: [bleu, chrf, bleu_moses]
compare: [[dat, ctc], [volctrans-glat, volctrans-at]]
systems:
  at:
    outputs:
      wmt21: $NATLAB_DATA/nat-vs-at/wmt21-de-en/kd/at.en
      wmt21+delete: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/delete/at.en, tokenised: true}
      wmt21+replace: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/replace/at.en, tokenised: true}
      wmt21+swap: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/permutation/at.en, tokenised: true}
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/at.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/at.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/at.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/at.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/at.en.gz, tokenised: true}
  nat:
    outputs:
      wmt21: $NATLAB_DATA/nat-vs-at/wmt21-de-en/kd/nat.en
      wmt21+delete: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/delete/nat.en, tokenised: true}
      wmt21+replace: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/replace/nat.en, tokenised: true}
      wmt21+swap: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/permutation/nat.en, tokenised: true}
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/nat.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/nat.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/nat.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/nat.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/nat.en.gz, tokenised: true}
  mgmo:
    outputs:
      wmt21: $NATLAB_DATA/nat-vs-at/wmt21-de-en/kd/mgmo.en
      wmt21+delete: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/delete/mgmo.en, tokenised: true}
      wmt21+replace: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/replace/mgmo.en, tokenised: true}
      wmt21+swap: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/permutation/mgmo.en, tokenised: true}
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/mgmo.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/mgmo.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/mgmo.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/mgmo.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/mgmo.en.gz, tokenised: true}
  ctc:
    outputs:
      wmt21: $NATLAB_DATA/nat-vs-at/wmt21-de-en/kd/ctc.en
      wmt21+delete: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/delete/ctc.en, tokenised: true}
      wmt21+replace: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/replace/ctc.en, tokenised: true}
      wmt21+swap: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/permutation/ctc.en, tokenised: true}
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/ctc.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/ctc.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/ctc.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/ctc.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/ctc.en.gz, tokenised: true}
  dat:
    outputs:
      wmt21: $NATLAB_DATA/nat-vs-at/wmt21-de-en/kd/dat.en
      wmt21+delete: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/delete/dat.en, tokenised: true}
      wmt21+replace: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/replace/dat.en, tokenised: true}
      wmt21+swap: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/permutation/dat.en, tokenised: true}
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/dat.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/dat.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/dat.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/dat.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/dat.en.gz, tokenised: true}
  DAT*:
    outputs:
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/dat-star.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/dat-star.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/dat-star.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/dat-star.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/dat-star.en.gz, tokenised: true}
  cmlm:
    outputs:
      wmt21: $NATLAB_DATA/nat-vs-at/wmt21-de-en/kd/cmlm.en
      wmt21+delete: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/delete/cmlm.en, tokenised: true}
      wmt21+replace: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/replace/cmlm.en, tokenised: true}
      wmt21+swap: {file: $NATLAB_DATA/nat-vs-at/noise-de-en/permutation/cmlm.en, tokenised: true}
      it: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/it/cmlm.en.gz, tokenised: true}
      koran: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/koran/cmlm.en.gz, tokenised: true}
      law: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/law/cmlm.en.gz, tokenised: true}
      medical: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/medical/cmlm.en.gz, tokenised: true}
      subtitles: {file: $NATLAB_DATA/nat-vs-at/domains-de-en/subtitles/cmlm.en.gz, tokenised: true}
  volctrans-at: {outputs: {wmt21: $NATLAB_DATA/wmt21-de-en/systems/volctrans-at.en}, autoregressive: true}
  volctrans-glat: {outputs: {wmt21: $NATLAB_DATA/wmt21-de-en/systems/volctrans-glat.en}}
