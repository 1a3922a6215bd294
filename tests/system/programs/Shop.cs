// An ASP.NET Core service that is its own client. Usage: Shop CPU-SECONDS [FILE]
// FILE gets the names of the P/Invoke methods in the assemblies that it has loaded.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net.Http;
using System.Reflection;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

namespace Shop;

public record struct Item(string Name, decimal Price);

public class Cart<T> where T : struct {
    public static readonly Regex Code = new(@"(\w+)-(\d+)$", RegexOptions.Compiled);

    public class Till {
        public static decimal Total(IEnumerable<Item> items) {
            var prices = new Dictionary<Item, decimal>();
            foreach (var item in items.OrderBy(item => item.Name)) // sorts
                prices[item] = Code.IsMatch(item.Name) ? item.Price : 0;
            return prices.Values.Sum();
        }
    }
}

public static class Service {
    static async Task Browse(HttpClient client, TimeSpan end) {
        for (int i = 0; i % 50 != 1 || Process.GetCurrentProcess().TotalProcessorTime < end; i++)
            await client.GetStringAsync($"/cart/{i % 200}");
    }

    static async Task Main(string[] args) {
        var builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        var app = builder.Build();
        app.MapGet("/cart/{size}", (int size) => {
            var items = Enumerable.Range(0, size).Select(i => new Item($"sku-{i * 31 % 97}", i)).ToList();
            return new { items, total = Cart<int>.Till.Total(items) };
        });
        app.Urls.Add("http://127.0.0.1:0");
        await app.StartAsync();
        var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) {
            BaseAddress = new Uri(app.Urls.First())
        };
        var end = TimeSpan.FromSeconds(double.Parse(args[0]));
        await Task.WhenAll(Browse(client, end), Browse(client, end));
        await app.StopAsync();
        if (args.Length > 1)
            File.WriteAllLines(args[1],
                from assembly in AppDomain.CurrentDomain.GetAssemblies()
                where assembly.GetName().Name.StartsWith("System.")
                from type in assembly.GetTypes()
                from method in type.GetMethods(BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic)
                where method.Attributes.HasFlag(MethodAttributes.PinvokeImpl)
                select $"{type.FullName.Replace('+', '.')}.{method.Name}");
    }
}
