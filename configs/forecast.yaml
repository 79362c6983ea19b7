# Continues each column of a table with a time column, and says how sure that is: ebl new --data TABLE.csv
data:
  generate: seasons
  # horizon: 24                   # the steps to forecast, by default a season
  # history: 336                  # the steps that they are forecast from
layers:
  - autoregression                # solved exactly, with the regularisation that suits the validation steps
energy: euclidean
