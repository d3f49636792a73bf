-- The sample tables of the demo and the manual. Run from the top of the checkout.

CREATE TABLE diabetes (
    age int, sex int, bmi float8, bp float8,
    s1 float8, s2 float8, s3 float8, s4 float8, s5 float8, s6 float8,
    progression float8
);
\copy diabetes FROM 'data/diabetes.csv' (FORMAT csv, HEADER)

CREATE TABLE iris (
    sepal_length float8, sepal_width float8, petal_length float8, petal_width float8,
    species text
);
\copy iris FROM 'data/iris.csv' (FORMAT csv, HEADER)
