-- A nightly job that keeps one model of sales for each store.

-- A NaN or an infinity would fail every run until someone mended it, so refuse it at the door.
CREATE DOMAIN finite AS float8 CHECK (abs(VALUE) < 'Infinity');

CREATE TABLE sales (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    store text NOT NULL,
    day date NOT NULL,
    channel text,
    price finite,
    discount finite,
    temperature finite,
    shelf int,
    units finite
);
CREATE INDEX ON sales (store, day);

CREATE TABLE daily_stats (
    store text,
    day date,
    stats sbl_stats NOT NULL,
    PRIMARY KEY (store, day)
);

CREATE TABLE models (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    store text NOT NULL,
    fitted_at timestamptz NOT NULL DEFAULT now(),
    trained_through date NOT NULL,
    model sbl_model NOT NULL,
    -- On rows that neither model has seen. The incumbent's is NULL while there is none.
    rmse float8,
    incumbent_rmse float8,
    promoted boolean NOT NULL
);

CREATE VIEW current_models AS
SELECT DISTINCT ON (store) store, model FROM models WHERE promoted ORDER BY store, id DESC;

CREATE VIEW feature_changes AS
WITH promotions AS (
    SELECT id, store, trained_through,
           ARRAY(SELECT (model).feature_names[i] FROM unnest((model).relevant) i) AS features
    FROM models WHERE promoted
), steps AS (
    SELECT *, lag(features, 1, '{}') OVER (PARTITION BY store ORDER BY id) AS before
    FROM promotions
)
SELECT id, store, trained_through,
       ARRAY(SELECT unnest(features) EXCEPT SELECT unnest(before) ORDER BY 1) AS entered,
       ARRAY(SELECT unnest(before) EXCEPT SELECT unnest(features) ORDER BY 1) AS "left"
FROM steps;

-- A writer marks the days it touches, in its own transaction. Remembering the highest id or time
-- instead would lose a row that commits after a later one. With no key, writers never wait.
CREATE TABLE stale_days (store text NOT NULL, day date NOT NULL);

CREATE FUNCTION mark_days() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO stale_days SELECT DISTINCT store, day FROM touched;
    RETURN NULL;
END $$;

CREATE TRIGGER inserted AFTER INSERT ON sales
    REFERENCING NEW TABLE AS touched EXECUTE FUNCTION mark_days();
CREATE TRIGGER updated_from AFTER UPDATE ON sales
    REFERENCING OLD TABLE AS touched EXECUTE FUNCTION mark_days();
CREATE TRIGGER updated_to AFTER UPDATE ON sales
    REFERENCING NEW TABLE AS touched EXECUTE FUNCTION mark_days();
CREATE TRIGGER deleted AFTER DELETE ON sales
    REFERENCING OLD TABLE AS touched EXECUTE FUNCTION mark_days();

CREATE FUNCTION mark_all_days() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO stale_days SELECT DISTINCT store, day FROM sales;
    RETURN NULL;
END $$;

CREATE TRIGGER truncated BEFORE TRUNCATE ON sales EXECUTE FUNCTION mark_all_days();

-- Replaces the statistics of the marked days, and returns their stores.
CREATE FUNCTION refresh_statistics() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    -- A row that commits after this statement leaves its mark for the next run.
    CREATE TEMP TABLE claimed AS
    WITH marks AS (DELETE FROM stale_days RETURNING store, day) SELECT DISTINCT * FROM marks;
    ANALYZE claimed;

    DELETE FROM daily_stats WHERE (store, day) IN (TABLE claimed);
    INSERT INTO daily_stats
    SELECT c.store, c.day, stats
    FROM claimed c, LATERAL (
        SELECT sbl_stats_agg(s, 'units', '{"exclude": ["id", "store", "day"]}') AS stats
        FROM sales s WHERE (s.store, s.day) = (c.store, c.day)) one_day
    WHERE stats IS NOT NULL;

    RETURN QUERY SELECT DISTINCT store FROM claimed;
    DROP TABLE claimed;
END $$;

-- Fits a candidate on all but the store's two newest days, and judges it on those.
CREATE FUNCTION refit(the_store text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    half_life CONSTANT float8 := 7;
    through CONSTANT date := (SELECT max(day) - 2 FROM daily_stats WHERE store = the_store);
    incumbent CONSTANT sbl_model := (SELECT model FROM current_models WHERE store = the_store);
    candidate CONSTANT sbl_model := (
        SELECT sbl_solve(sbl_merge(sbl_decay(stats, 0.5 ^ ((through - day) / half_life))))
        FROM daily_stats WHERE store = the_store AND day BETWEEN through - 89 AND through);
BEGIN
    INSERT INTO models (store, trained_through, model, rmse, incumbent_rmse, promoted)
    SELECT the_store, through, candidate, (ours).rmse, (theirs).rmse,
           coalesce((ours).n >= 30 AND (ours).r2 > 0
                    AND (ours).rmse <= 1.02 * coalesce((theirs).rmse, 'Infinity'), false)
    FROM (SELECT sbl_regression_metrics(units, sbl_predict_row(candidate, s)) AS ours,
                 sbl_regression_metrics(units, sbl_predict_row(incumbent, s)) AS theirs
          FROM sales s WHERE store = the_store AND day > through) fresh
    WHERE candidate IS NOT NULL;
END $$;

-- One transaction: a run that is cut short leaves its marks, and nothing else.
CREATE FUNCTION nightly() RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- A second run waits here. Readers of the statistics and writers of sales do not.
    LOCK daily_stats IN EXCLUSIVE MODE;
    PERFORM refit(store) FROM refresh_statistics() store;
END $$;

SELECT cron.schedule('sales models', '0 2 * * *', 'SELECT nightly()');
-- pg_cron does not make up for a run that a stopped server missed.
SELECT cron.schedule('sales models, on start', '@reboot', 'SELECT nightly()');
