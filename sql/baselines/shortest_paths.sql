WITH RECURSIVE dist(x, y, value) USING KEY (x, y, min(value)) AS (
    SELECT src, dst, length FROM edges
    UNION
    SELECT dist.x, edges.dst, dist.value + edges.length FROM dist JOIN edges ON edges.src = dist.y
)
SELECT x, y, value FROM dist
