-- About two seconds of inserts, index building, grouping and joining.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, cents INTEGER);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200000)
INSERT INTO orders SELECT i, printf('customer-%d', i * 7919 % 200003), i * 104729 % 9973 FROM n;
CREATE INDEX by_customer ON orders (customer);
SELECT 'best: ' || customer FROM orders GROUP BY customer ORDER BY sum(cents) DESC LIMIT 1;
SELECT 'pairs: ' || count(*) FROM orders a JOIN orders b USING (customer)
WHERE a.id % 8 = 0 AND a.cents > b.cents;
