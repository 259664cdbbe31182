-- Generated from examples/value_flow.tl by `make sql`.
WITH "Call" AS (
  SELECT DISTINCT
    t1."src" AS "x",
    t1."dst" AS "y",
    t1."idx" AS "site"
  FROM "edges" AS t1
  WHERE
    t1."label" = 'call_i'
), "Return" AS (
  SELECT DISTINCT
    t1."src" AS "x",
    t1."dst" AS "y",
    t1."idx" AS "site"
  FROM "edges" AS t1
  WHERE
    t1."label" = 'ret_i'
), "Flow" AS (
  WITH RECURSIVE "Flow.loop"("member", "key1", "key2") AS (
    (
      SELECT
        CAST(1 AS BIGINT) AS "member",
        t1."src" AS "key1",
        t1."src" AS "key2"
      FROM "edges" AS t1
      UNION ALL
      SELECT
        CAST(1 AS BIGINT) AS "member",
        t1."dst" AS "key1",
        t1."dst" AS "key2"
      FROM "edges" AS t1
      UNION ALL
      SELECT
        CAST(1 AS BIGINT) AS "member",
        t1."src" AS "key1",
        t1."dst" AS "key2"
      FROM "edges" AS t1
      WHERE
        t1."label" = 'a'
    )
    UNION
    (
      SELECT
        CAST(1 AS BIGINT) AS "member",
        t1."x" AS "key1",
        t2."y" AS "key2"
      FROM "Call" AS t1
      JOIN "Return" AS t2
        ON t2."site" = t1."site"
      JOIN (
        SELECT
          *
        FROM "Flow.loop"
        WHERE
          "member" = 0
      ) AS t3
        ON t3."key1" = t1."y" AND t3."key2" = t2."x"
      UNION ALL
      SELECT
        CAST(0 AS BIGINT) AS "member",
        t1."key1",
        t1."key2"
      FROM (
        SELECT
          *
        FROM "Flow.loop"
        WHERE
          "member" = 1
      ) AS t1
      UNION ALL
      SELECT
        CAST(0 AS BIGINT) AS "member",
        t1."key1",
        t2."key2"
      FROM (
        SELECT
          *
        FROM "Flow.loop"
        WHERE
          "member" = 0
      ) AS t1
      JOIN (
        SELECT
          *
        FROM "recurring"."Flow.loop"
        WHERE
          "member" = 1
      ) AS t2
        ON t2."key1" = t1."key2"
      UNION ALL
      SELECT
        CAST(0 AS BIGINT) AS "member",
        t1."key1",
        t2."key2"
      FROM (
        SELECT
          *
        FROM "recurring"."Flow.loop"
        WHERE
          "member" = 0
      ) AS t1
      JOIN (
        SELECT
          *
        FROM "Flow.loop"
        WHERE
          "member" = 1
      ) AS t2
        ON t2."key1" = t1."key2"
    )
  )
  SELECT
    "member",
    "key1",
    "key2"
  FROM "Flow.loop"
)
SELECT
  "key1" AS "x",
  "key2" AS "y"
FROM (
  SELECT
    *
  FROM "Flow"
  WHERE
    "member" = 0
) AS answer;
