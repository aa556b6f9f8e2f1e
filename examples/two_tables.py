"""Predict churn from a table of orders and a table of customers, with a small grid search."""

from matplotlib import pyplot
from sklearn.model_selection import GridSearchCV, train_test_split

from sksets import SetTransformerClassifier, group_sets, inspection, plot
from sksets.datasets import make_orders

orders, customers = make_orders(2000, as_tables=True, random_state=0)
X, y = group_sets(orders, by="customer", sets=customers, target="churned")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = SetTransformerClassifier(n_estimators=2, max_epochs=12, random_state=0)
search = GridSearchCV(model, {"dropout": [0.0, 0.3]}, scoring="roc_auc", cv=2, n_jobs=2)
search.fit(X_train, y_train)
print(f"Best: {search.best_params_}; held-out AUC: {search.score(X_test, y_test):.3f}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
columns = inspection.feature_importance(search, X_test, y_test, n_repeats=3, random_state=0)
plot.feature_importance(columns, ax=left).set_title("Which columns matter")

risks = search.predict_proba(X_test)[:, 1]
customer = X_test[[(risks * (X_test.sizes >= 8)).argmax()]]
(effects,) = inspection.element_importance(search, customer)
plot.top_elements(customer[0], effects, n=8, ax=right).set_title("Why one customer is at risk")
figure.savefig("two_tables.png")
print("Wrote two_tables.png")
