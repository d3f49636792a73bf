-- Fits and predicts from a pgvector column, which is passed as real[].
-- With pgvector installed: scripts/cluster run psql -f examples/pgvector/embeddings.sql

CREATE EXTENSION IF NOT EXISTS vector;
CREATE EXTENSION IF NOT EXISTS sbl;

-- Invented embeddings, whose rating depends on dimensions 7 and 42 alone.
DO $$ BEGIN PERFORM setseed(0.5); END $$;
CREATE TEMP TABLE reviews AS
SELECT id, x::vector(64) AS embedding, 3 + 2 * x[7] - x[42] + 0.2 * (random() - 0.5) AS rating
FROM (SELECT id, array_agg(random() - 0.5) AS x
      FROM generate_series(1, 1000) id, generate_series(1, 64) GROUP BY id) invented;

CREATE TEMP TABLE model AS
SELECT sbl_fit(embedding::real[], rating) AS m FROM reviews WHERE id <= 800;

SELECT feature AS dimension, weight::numeric(9, 1)
FROM model, sbl_weights(m) w WHERE relevant ORDER BY abs(w.weight) DESC;

SELECT sqrt(avg((rating - sbl_predict(m, embedding::real[])) ^ 2))::numeric(9, 2) AS held_out_rmse
FROM model, reviews WHERE id > 800;
