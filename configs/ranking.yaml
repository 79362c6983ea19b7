# Puts the rows of each query in the order of their relevance: ebl new ranking --data FILE
data:
  generate: queries
  # query: search                 # the column of the queries, unless it is called qid or query
  # target: clicks                # the column of the grades, unless it is called relevance, target or label
  # test: 0.2                     # holds out 20% of the queries for `ebl eval`
layers: [gain, full: 64, gelu, full: 64, gelu, full]
energy: ranking
loss: nll
train: {epochs: 40, learning_rate: 1e-2, prior: 5, schedule: cosine, warmup: 1}
