-- Everything here is made up. Orders agree with sales_count on which products sell most.
CREATE TABLE products (
    id INTEGER PRIMARY KEY, name TEXT, category TEXT, price REAL, stock INTEGER,
    sales_count INTEGER
);
INSERT INTO products VALUES
    (1, 'MacBook Pro 16', 'laptop', 19999, 50, 320),
    (2, 'iPhone 15 Pro', 'phone', 8999, 200, 1580),
    (3, 'AirPods Pro', 'audio', 1799, 500, 2100),
    (4, 'iPad Air', 'tablet', 4799, 80, 450),
    (5, 'Apple Watch S9', 'wearable', 2999, 150, 880);

CREATE TABLE departments (id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO departments VALUES (1, '技术部'), (2, '市场部'), (3, '销售部'), (4, '人事部');

CREATE TABLE employees (
    id INTEGER PRIMARY KEY, name TEXT, department_id INTEGER REFERENCES departments(id),
    salary REAL, hire_date TEXT
);
INSERT INTO employees VALUES
    (1, '张伟', 1, 18500, '2019-03-11'),
    (2, '李娜', 1, 14500, '2021-07-01'),
    (3, '王强', 1, 12000, '2023-02-20'),
    (4, '刘洋', 2, 13000, '2020-05-18'),
    (5, '陈静', 2, 11000, '2022-09-05'),
    (6, '杨帆', 3, 12500, '2020-11-02'),
    (7, '赵敏', 3, 9500, '2024-04-15'),
    (8, '周杰', 4, 9000, '2021-01-25');

CREATE TABLE projects (
    id INTEGER PRIMARY KEY, name TEXT, department_id INTEGER REFERENCES departments(id),
    budget REAL, status TEXT
);
INSERT INTO projects VALUES
    (1, '数据平台', 1, 800000, 'active'),
    (2, '移动应用', 1, 500000, 'completed'),
    (3, '品牌推广', 2, 300000, 'active'),
    (4, '渠道拓展', 3, 200000, 'planned');

CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, age INTEGER, city TEXT);
INSERT INTO users VALUES
    (1, '孙悦', 28, '北京'),
    (2, '吴昊', 35, '上海'),
    (3, '郑凯文', 42, '深圳'),
    (4, '何雨', 23, '北京'),
    (5, '林峰', 31, '杭州'),
    (6, '高远', 26, '上海'),
    (7, '许晴川', 53, '北京');

CREATE TABLE orders (
    id INTEGER PRIMARY KEY, user_id INTEGER REFERENCES users(id),
    product_id INTEGER REFERENCES products(id), quantity INTEGER, amount REAL, status TEXT,
    order_date TEXT
);
INSERT INTO orders VALUES
    (1, 1, 3, 2, 3598, 'completed', '2025-01-04'),
    (2, 2, 2, 1, 8999, 'completed', '2025-01-14'),
    (3, 3, 1, 1, 19999, 'completed', '2025-01-24'),
    (4, 4, 3, 1, 1799, 'completed', '2025-02-03'),
    (5, 1, 5, 1, 2999, 'completed', '2025-02-13'),
    (6, 5, 2, 2, 17998, 'completed', '2025-02-23'),
    (7, 6, 3, 2, 3598, 'completed', '2025-03-06'),
    (8, 2, 4, 1, 4799, 'cancelled', '2025-03-12'),
    (9, 7, 5, 1, 2999, 'completed', '2025-03-22'),
    (10, 3, 3, 1, 1799, 'completed', '2025-04-05'),
    (11, 1, 2, 1, 8999, 'completed', '2025-04-15'),
    (12, 5, 3, 3, 5397, 'completed', '2025-04-21'),
    (13, 4, 4, 1, 4799, 'shipped', '2025-05-04'),
    (14, 6, 5, 1, 2999, 'shipped', '2025-05-14'),
    (15, 3, 2, 1, 8999, 'pending', '2025-05-24'),
    (16, 1, 3, 1, 1799, 'pending', '2025-06-03');
