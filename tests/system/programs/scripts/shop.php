<?php
// A page that Twig renders, for php-fpm. With $_SERVER["OWN_PROFILE"], Excimer watches it too.
require "Twig/autoload.php";

if (isset($_SERVER["OWN_PROFILE"])) {
    $profiler = new ExcimerProfiler();
    $profiler->setPeriod(0.001);
    $profiler->start();
}
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader([
    "base" => "<h1>{% block title %}{% endblock %}</h1>{% block body %}{% endblock %}",
    "cart" => "{% extends 'base' %}{% block title %}{{ name|title }}{% endblock %}{% block body %}"
        . str_repeat("{% for item in items|sort((a, b) => a.price <=> b.price) %}<li>"
            . "{{ item.name|upper }}: {{ item.price|number_format(2) }}</li>{% endfor %}", 20)
        . "{% endblock %}"]));
$items = array_map(fn($n) => ["name" => "<item $n>", "price" => $n * 7 % 31], range(1, 40));
echo strlen($twig->render("cart", ["name" => "my cart", "items" => $items])), " bytes";
if (isset($profiler)) {
    $profiler->stop();
    file_put_contents($_SERVER["OWN_PROFILE"], $profiler->getLog()->formatCollapsed(), FILE_APPEND);
}
