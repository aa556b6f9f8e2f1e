"""Embed point sets without labels, then cluster them and look up the nearest sets."""

from matplotlib import pyplot
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from sksets import SetTransformerEncoder
from sksets.datasets import load_digit_points

X, digits = load_digit_points()
vectors = SetTransformerEncoder(random_state=0, verbose=1).fit_transform(X)

# The digits only judge the result. The encoder never saw them.
clusters = KMeans(10, n_init=10, random_state=0).fit_predict(vectors)
print(
    f"Agreement of clusters and digits (adjusted Rand): {adjusted_rand_score(digits, clusters):.2f}"
)
nearest = NearestNeighbors(n_neighbors=5).fit(vectors).kneighbors(return_distance=False)
print(
    f"Sets whose nearest set shows the same digit: {(digits[nearest[:, 0]] == digits).mean():.0%}"
)

figure, axes = pyplot.subplots(4, 6, figsize=(8, 6), layout="constrained")
for query, row in enumerate(axes):
    for ax, position in zip(row, [query, *nearest[query]], strict=True):
        points = X[position]
        ax.scatter(points["x"], points["y"], c=points["intensity"], cmap="Greys", marker="s", s=110)
        ax.set(xticks=[], yticks=[], xlim=(-1, 8), ylim=(-1, 8), aspect="equal")
figure.suptitle("A set (left) and its five nearest")
figure.savefig("embeddings.png")
print("Wrote embeddings.png")
