-- Generated from examples/points_to.tl by `make sql`.
WITH "Assign" AS (
  SELECT DISTINCT
    t1."src" AS "x",
    t1."dst" AS "y"
  FROM "edges" AS t1
  WHERE
    t1."label" = 'a'
), "Deref" AS (
  SELECT DISTINCT
    t1."src" AS "x",
    t1."dst" AS "y"
  FROM "edges" AS t1
  WHERE
    t1."label" = 'd'
), "Ma" AS (
  WITH RECURSIVE "Ma.loop"("member", "key1", "key2") AS (
    (
      SELECT
        CAST(0 AS BIGINT) AS "member",
        t1."x" AS "key1",
        t1."x" AS "key2"
      FROM "Assign" AS t1
      UNION ALL
      SELECT
        CAST(0 AS BIGINT) AS "member",
        t1."y" AS "key1",
        t1."y" AS "key2"
      FROM "Assign" AS t1
      UNION ALL
      SELECT
        CAST(3 AS BIGINT) AS "member",
        t1."x" AS "key1",
        t1."y" AS "key2"
      FROM "Assign" AS t1
      UNION ALL
      SELECT
        CAST(3 AS BIGINT) AS "member",
        t1."x" AS "key1",
        t1."x" AS "key2"
      FROM "Assign" AS t1
      UNION ALL
      SELECT
        CAST(3 AS BIGINT) AS "member",
        t1."y" AS "key1",
        t1."y" AS "key2"
      FROM "Assign" AS t1
    )
    UNION
    (
      WITH "Ma.loop1" AS (
        SELECT DISTINCT
          t1."key2" AS "x",
          t2."key2" AS "w"
        FROM (
          SELECT
            *
          FROM "Ma.loop"
          WHERE
            "member" = 2
        ) AS t1
        JOIN (
          SELECT
            *
          FROM "recurring"."Ma.loop"
          WHERE
            "member" = 0
        ) AS t2
          ON t2."key1" = t1."key1"
        WHERE
          t2."key2" IS NOT NULL
      ), "Ma.loop2" AS (
        SELECT DISTINCT
          t1."key2" AS "x",
          t2."key2" AS "w"
        FROM (
          SELECT
            *
          FROM "recurring"."Ma.loop"
          WHERE
            "member" = 2
        ) AS t1
        JOIN (
          SELECT
            *
          FROM "Ma.loop"
          WHERE
            "member" = 0
        ) AS t2
          ON t2."key1" = t1."key1"
        WHERE
          t2."key2" IS NOT NULL
      ), "Ma.loop3" AS (
        SELECT
          t1."key2" AS "x0",
          t1."key1" AS "x2"
        FROM (
          SELECT
            *
          FROM "Ma.loop"
          WHERE
            "member" = 2
        ) AS t1
        WHERE
          t1."key1" IS NOT NULL
        UNION
        SELECT
          t1."x" AS "x0",
          t1."w" AS "x2"
        FROM "Ma.loop1" AS t1
        WHERE
          t1."w" IS NOT NULL
        UNION
        SELECT
          t1."x" AS "x0",
          t1."w" AS "x2"
        FROM "Ma.loop2" AS t1
        WHERE
          t1."w" IS NOT NULL
      ), "Ma.loop4" AS (
        SELECT DISTINCT
          t1."key1" AS "z",
          t2."key2" AS "y"
        FROM (
          SELECT
            *
          FROM "recurring"."Ma.loop"
          WHERE
            "member" = 0
        ) AS t1
        JOIN (
          SELECT
            *
          FROM "Ma.loop"
          WHERE
            "member" = 2
        ) AS t2
          ON t2."key1" = t1."key2"
        WHERE
          t1."key1" IS NOT NULL
      ), "Ma.loop5" AS (
        SELECT
          t1."key2" AS "x1",
          t1."key1" AS "x2"
        FROM (
          SELECT
            *
          FROM "Ma.loop"
          WHERE
            "member" = 2
        ) AS t1
        WHERE
          t1."key1" IS NOT NULL
        UNION
        SELECT
          t1."y" AS "x1",
          t1."z" AS "x2"
        FROM "Ma.loop4" AS t1
        WHERE
          t1."z" IS NOT NULL
      )
      SELECT
        CAST(0 AS BIGINT) AS "member",
        t1."y" AS "key1",
        t3."y" AS "key2"
      FROM "Deref" AS t1
      JOIN (
        SELECT
          *
        FROM "Ma.loop"
        WHERE
          "member" = 1
      ) AS t2
        ON t2."key1" = t1."x"
      JOIN "Deref" AS t3
        ON t3."x" = t2."key2"
      UNION ALL
      SELECT
        CAST(3 AS BIGINT) AS "member",
        t1."x" AS "key1",
        t2."key2"
      FROM "Assign" AS t1
      JOIN (
        SELECT
          *
        FROM "Ma.loop"
        WHERE
          "member" = 0
      ) AS t2
        ON t2."key1" = t1."y"
      UNION ALL
      SELECT
        CAST(2 AS BIGINT) AS "member",
        t1."key1",
        t1."key2"
      FROM (
        SELECT
          *
        FROM "Ma.loop"
        WHERE
          "member" = 3
      ) AS t1
      UNION ALL
      SELECT
        CAST(2 AS BIGINT) AS "member",
        t1."key1",
        t2."key2"
      FROM (
        SELECT
          *
        FROM "Ma.loop"
        WHERE
          "member" = 2
      ) AS t1
      JOIN (
        SELECT
          *
        FROM "recurring"."Ma.loop"
        WHERE
          "member" = 3
      ) AS t2
        ON t2."key1" = t1."key2"
      UNION ALL
      SELECT
        CAST(2 AS BIGINT) AS "member",
        t1."key1",
        t2."key2"
      FROM (
        SELECT
          *
        FROM "recurring"."Ma.loop"
        WHERE
          "member" = 2
      ) AS t1
      JOIN (
        SELECT
          *
        FROM "Ma.loop"
        WHERE
          "member" = 3
      ) AS t2
        ON t2."key1" = t1."key2"
      UNION ALL
      SELECT
        CAST(1 AS BIGINT) AS "member",
        t1."x0" AS "key1",
        t2."key2"
      FROM "Ma.loop3" AS t1
      JOIN (
        SELECT
          *
        FROM "recurring"."Ma.loop"
        WHERE
          "member" = 2
      ) AS t2
        ON t2."key1" = t1."x2"
      UNION ALL
      SELECT
        CAST(1 AS BIGINT) AS "member",
        t2."key2" AS "key1",
        t1."x1" AS "key2"
      FROM "Ma.loop5" AS t1
      JOIN (
        SELECT
          *
        FROM "recurring"."Ma.loop"
        WHERE
          "member" = 2
      ) AS t2
        ON t2."key1" = t1."x2"
    )
  )
  SELECT
    "member",
    "key1",
    "key2"
  FROM "Ma.loop"
), "Fact" AS (
  SELECT
    CAST(1 AS BIGINT) AS "x0",
    t1."key1" AS "x",
    t1."key2" AS "y"
  FROM (
    SELECT
      *
    FROM "Ma"
    WHERE
      "member" = 2
  ) AS t1
  UNION ALL
  SELECT
    CAST(2 AS BIGINT) AS "x0",
    t1."key1" AS "x",
    t1."key2" AS "y"
  FROM (
    SELECT
      *
    FROM "Ma"
    WHERE
      "member" = 0
  ) AS t1
  UNION ALL
  SELECT
    CAST(3 AS BIGINT) AS "x0",
    t1."key1" AS "x",
    t1."key2" AS "y"
  FROM (
    SELECT
      *
    FROM "Ma"
    WHERE
      "member" = 1
  ) AS t1
)
SELECT
  "x0" AS "relation",
  "x",
  "y"
FROM "Fact" AS answer;
