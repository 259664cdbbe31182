WITH RECURSIVE dist(x, value) USING KEY (x, min(value)) AS (
    SELECT 0::BIGINT, 0::BIGINT
    UNION
    SELECT edges.dst, dist.value + edges.length FROM dist JOIN edges ON edges.src = dist.x
)
SELECT x, value FROM dist
