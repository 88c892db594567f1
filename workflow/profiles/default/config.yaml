cores: all
rerun-incomplete: true
# The default scheduler starts a solver for each choice of jobs, which costs more than it saves here.
scheduler: greedy
