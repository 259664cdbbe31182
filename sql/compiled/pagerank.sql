-- Generated from examples/pagerank.tl by `make sql`.
WITH "Rank.1" AS (
  SELECT
    COUNT(*) AS "value"
  FROM "sources" AS t1
  HAVING
    COUNT(*) > 0
), "Preference.keys0" AS (
  SELECT
    CAST("x0" AS TEXT) AS "x0"
  FROM (VALUES
    ('cites'),
    ('links'),
    ('tags')) AS "given"("x0")
), "Preference" AS (
  SELECT
    CAST("x0" AS TEXT) AS "x0",
    CAST("value" AS DOUBLE) AS "value"
  FROM (VALUES
    ('cites', 0.0e0),
    ('links', 0.0e0),
    ('tags', 0.0e0)) AS "given"("x0", "value")
), "Weight.1" AS (
  SELECT
    t1."x0" AS "t",
    COALESCE(t2."value", 0) AS "value"
  FROM "Preference.keys0" AS t1
  LEFT JOIN "Preference" AS t2
    ON t2."x0" IS NOT DISTINCT FROM t1."x0"
), "Weight.2" AS (
  SELECT
    MAX(t1."value") AS "value"
  FROM "Weight.1" AS t1
  HAVING
    COUNT(*) > 0
), "Weight.3" AS (
  SELECT
    t1."t",
    EXP(t1."value" - t2."value") AS "value"
  FROM "Weight.1" AS t1
  CROSS JOIN "Weight.2" AS t2
), "Weight.4" AS (
  SELECT
    SUM(t1."value") AS "value"
  FROM "Weight.3" AS t1
  HAVING
    COUNT(*) > 0
), "Weight.5" AS (
  SELECT
    t1."t",
    t1."value" / t2."value" AS "value"
  FROM "Weight.3" AS t1
  CROSS JOIN "Weight.4" AS t2
), "Weight" AS (
  SELECT
    t1."t",
    t1."value"
  FROM "Weight.5" AS t1
), "Strength" AS MATERIALIZED (
  SELECT
    t1."src" AS "x",
    t1."dst" AS "y",
    SUM(COALESCE(t2."value", 0)) AS "value"
  FROM "edges" AS t1
  LEFT JOIN "Weight" AS t2
    ON t2."t" = t1."type"
  GROUP BY
    1,
    2
), "Outgoing" AS (
  SELECT
    t1."x",
    SUM(t1."value") AS "value"
  FROM "Strength" AS t1
  GROUP BY
    1
), "Step" AS (
  SELECT
    t1."x",
    t1."y",
    t1."value" / COALESCE(t2."value", 0) AS "value"
  FROM "Strength" AS t1
  LEFT JOIN "Outgoing" AS t2
    ON t2."x" = t1."x"
  WHERE
    t1."x" IS NOT NULL
), "Rank" AS (
  WITH RECURSIVE "Rank.loop"("member", "key1", "value2", "rounds", "stale", "settled") AS (
    SELECT
      CAST(-1 AS BIGINT) AS "member",
      CAST(NULL AS BIGINT) AS "key1",
      CAST(NULL AS DOUBLE) AS "value2",
      0 AS "rounds",
      0 AS "stale",
      FALSE AS "settled"
    UNION ALL
    (
      WITH "Rank.loop1" AS (
        SELECT
          "y",
          SUM("value") AS "value"
        FROM (
          SELECT
            t1."node" AS "y",
            0.15e0 / CAST(COALESCE(t2."value", 0) AS DOUBLE) AS "value"
          FROM "sources" AS t1
          LEFT JOIN "Rank.1" AS t2
            ON TRUE
          UNION ALL
          SELECT
            t2."y",
            0.85e0 * t1."value2" * t2."value" AS "value"
          FROM (
            SELECT
              *
            FROM "Rank.loop"
            WHERE
              "member" = 0
          ) AS t1
          JOIN "Step" AS t2
            ON t2."x" = t1."key1"
        ) AS terms
        GROUP BY
          1
      ), "Rank.loop.status" AS (
        SELECT
          CASE
            WHEN stale >= 10000 OR rounds >= 200000 OR (
              broken AND NOT moved
            )
            THEN ERROR(
              'the recursion of `Rank` reaches no fixpoint: its values diverge, become NaN, or do not settle within 10,000 rounds'
            )
            ELSE rounds + 1
          END AS rounds,
          CASE WHEN grown > 0 THEN 0 ELSE stale + 1 END AS stale,
          NOT moved AS settled
        FROM "Rank.loop"
        CROSS JOIN (
          SELECT
            COALESCE(BOOL_OR(CAST(moved AS BOOLEAN)), FALSE) AS moved,
            COALESCE(BOOL_OR(CAST(broken AS BOOLEAN)), FALSE) AS broken,
            SUM(grown) AS grown
          FROM (
            SELECT
              new.value IS DISTINCT FROM old.value
              AND NOT COALESCE(
                ABS(new.value) < CAST('inf' AS DOUBLE)
                AND ABS(new.value - old.value) <= 1e-10 * ABS(new.value) + 8.881784197001252e-16 * (
                  SELECT
                    MAX(ABS(value))
                  FROM (
                    SELECT
                      "y" AS "key0",
                      "value"
                    FROM "Rank.loop1" AS rows
                  ) AS scale
                  WHERE
                    ABS(value) < CAST('inf' AS DOUBLE)
                ),
                FALSE
              ) AS moved,
              NOT ABS(new.value) < CAST('inf' AS DOUBLE) AS broken,
              CASE WHEN old.value IS NULL THEN 1 WHEN new.value IS NULL THEN -1 ELSE 0 END AS grown
            FROM (
              SELECT
                "y" AS "key0",
                "value"
              FROM "Rank.loop1" AS rows
            ) AS new
            FULL JOIN (
              SELECT
                "key1" AS "key0",
                "value2" AS "value"
              FROM (
                SELECT
                  *
                FROM "Rank.loop"
                WHERE
                  "member" = 0
              ) AS rows
            ) AS old
              ON new."key0" IS NOT DISTINCT FROM old."key0"
          ) AS changes
        ) AS summary
        WHERE
          member = -1 AND NOT settled
      )
      SELECT
        CAST(-1 AS BIGINT) AS "member",
        CAST(NULL AS BIGINT) AS "key1",
        CAST(NULL AS DOUBLE) AS "value2",
        status."rounds",
        status."stale",
        status."settled"
      FROM "Rank.loop.status" AS status
      UNION ALL
      SELECT
        CAST(0 AS BIGINT) AS "member",
        member."y" AS "key1",
        member."value" AS "value2",
        status."rounds",
        status."stale",
        status."settled"
      FROM "Rank.loop.status" AS status
      CROSS JOIN "Rank.loop1" AS member
    )
  )
  SELECT
    "member",
    "key1",
    "value2"
  FROM "Rank.loop"
  WHERE
    "settled"
)
SELECT
  "key1" AS "node",
  "value2" AS "value"
FROM (
  SELECT
    *
  FROM "Rank"
  WHERE
    "member" = 0
) AS answer;
