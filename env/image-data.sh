# shellcheck shell=bash
# The recipe of the data image. See scripts/build-image.

# Matplotlib draws a variable font at its first weight. That is hairline in all of these but the
# monospaced ones, whose ideographs are the same.
set_up_fonts() {
  local settings=(usr/lib/python3.*[0-9][0-9]/site-packages/matplotlib/mpl-data/matplotlibrc)
  # Each has every glyph, in 35 MB.
  rm usr/fonts/NotoSans{,Mono}CJK{hk,kr,tc}-VF.ttf usr/fonts/NotoSansMonoCJKsc-VF.ttf
  # Without a face that claims to be bold, Matplotlib would warn of every bold title.
  run_python -c 'from fontTools.ttLib import TTFont
font = TTFont("usr/fonts/NotoSansMonoCJKjp-VF.ttf", recalcTimestamp=False)
font["OS/2"].usWeightClass = 700
font.save("usr/fonts/NotoSansMonoCJKjp-Bold.ttf")'
  # It reads its defaults from these comments, and tries each family in turn for a glyph.
  sed -i 's/^#font.family: .*/#font.family: sans-serif, Noto Sans Mono CJK JP/' "${settings[0]}"
  grep -q 'font.family: .*CJK' "${settings[0]}" || die "Matplotlib's font could not be set."
}

finish_image() {
  set_up_fonts
  run_python -c 'import IPython, matplotlib.ft2font, openpyxl, pandas, PIL.ImageFont, pyarrow.parquet, scipy.stats'
}
